"""Who is calling: by bearer token, by login cookie, or by a trusted proxy's word."""

import hmac
import ipaddress
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from enum import Flag, auto
from typing import NamedTuple

from starlette.requests import HTTPConnection

from tracegrade.core.actor import Actor
from tracegrade.core.settings import Settings

COOKIE = "tracegrade_login"
LOGIN_SECONDS = 12 * 3600
MAX_NAME_LENGTH = 200


class Right(Flag):
    NONE = 0
    INGEST = auto()
    READ = auto()
    CHANGE = auto()
    ADMIN = INGEST | READ | CHANGE


class Caller(NamedTuple):
    role: str
    rights: Right
    person: str | None = None
    vouched: bool = False

    @property
    def actor(self) -> Actor:
        if not self.person:
            return Actor(self.role, "role")
        return Actor(self.person, "vouched" if self.vouched else "typed")

    @property
    def may_change(self) -> bool:
        return Right.CHANGE in self.rights


NOBODY = Caller("", Right.NONE)
_LOCAL_USER = Caller("local user", Right.ADMIN)


class Identities:
    def __init__(self, settings: Settings, secret_key: bytes) -> None:
        offered = (
            (settings.api_token, Caller("admin token", Right.ADMIN)),
            (settings.read_token, Caller("read token", Right.READ)),
            (settings.ingest_token, Caller("ingest token", Right.INGEST)),
        )
        self._tokens = [(t.get_secret_value().strip().encode(), caller) for t, caller in offered if t]
        # A key for each token, so that changing a token ends its logins.
        self._login_keys = {
            caller: hmac.digest(secret_key, b"login:" + token, "sha256")
            for token, caller in self._tokens
            if Right.READ in caller.rights
        }
        self._proxies, self._user_header = settings.trusted_proxies, settings.user_header
        self.needs_token = bool(self._tokens)

    def identify(self, request: HTTPConnection) -> Caller:
        """A proxy vouches for a name only. Rights always come from a token."""
        caller = self._authenticate(request) if self.needs_token else _LOCAL_USER
        return caller._replace(person=name, vouched=True) if (name := self._proxy_user(request)) else caller

    def log_in(self, token: str, person: str) -> str | None:
        """The cookie's value, or None unless this is the admin or read token."""
        if (key := self._login_keys.get(self._holder(token.encode()))) is None:
            return None
        name = urlsafe_b64encode(person.encode()).decode().rstrip("=")
        claim = f"{int(time.time()) + LOGIN_SECONDS}.{name}"
        return f"{claim}.{_sign(key, claim)}"

    def _authenticate(self, request: HTTPConnection) -> Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (caller := self._holder(token.encode("latin-1"))).rights:
            return caller
        claim, _, signature = request.cookies.get(COOKIE, "").rpartition(".")
        for caller, key in self._login_keys.items():
            if hmac.compare_digest(signature.encode(), _sign(key, claim).encode()):
                expires, _, name = claim.partition(".")
                if int(expires) > time.time():
                    return caller._replace(person=urlsafe_b64decode(name + "==").decode())
        return NOBODY

    def _holder(self, given: bytes) -> Caller:
        return next((who for token, who in self._tokens if hmac.compare_digest(given.strip(), token)), NOBODY)

    def _proxy_user(self, request: HTTPConnection) -> str | None:
        if not (self._proxies and request.client):
            return None
        peer, names = ipaddress.ip_address(request.client.host), request.headers.getlist(self._user_header)
        # Two values mean that the proxy passed on the client's own as well.
        if len(names) != 1 or not any(peer in network for network in self._proxies):
            return None
        return names[0].encode("latin-1").decode(errors="replace")[:MAX_NAME_LENGTH]


def _sign(key: bytes, claim: str) -> str:
    return hmac.digest(key, claim.encode(), "sha256").hex()
