"""A database URL as libpq and the providers write it, turned into connections.

asyncpg sends every parameter that it does not know to the server, which refuses it. Those are dealt with
here. One that asks for protection is honoured, replaced by a check as strong, or refused: never dropped.
"""

import os
import socket
import ssl
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import asyncpg

from tracegrade.core.errors import BadInput

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]

_NAME = "TRACEGRADE_DATABASE_URL"
_CONNECT_SECONDS = 10
# libpq's variables for what is decided here, which asyncpg would ignore or read too late.
_VARIABLES = {"sslmode": "PGSSLMODE", "sslrootcert": "PGSSLROOTCERT", "channel_binding": "PGCHANNELBINDING"}
_WITHOUT_EFFECT = {
    *("client_encoding", "fallback_application_name", "gssdelegation", "load_balance_hosts"),
    *("sslcompression", "sslsni"),
    # For other drivers' pools and statement caches: Prisma, Supabase, pgx and JDBC.
    *("pgbouncer", "supa", "connection_limit", "socket_timeout", "statement_cache_size"),
    *("max_connection_lifetime", "max_idle_connection_lifetime", "workaround"),
    *("prepareThreshold", "uselibpqcompat"),
}
# What cannot be enforced, each with the values that demand nothing.
_UNENFORCEABLE = {
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
}
# A connection whose peer has vanished fails within about 25 s.
_TCP_OPTIONS = {
    "keepalives_idle": ("TCP_KEEPIDLE", 10),
    "keepalives_interval": ("TCP_KEEPINTVL", 5),
    "keepalives_count": ("TCP_KEEPCNT", 3),
    "tcp_user_timeout": ("TCP_USER_TIMEOUT", 25_000),
}


class DatabaseAddress:
    def __init__(self, url: str) -> None:
        """Raises BadInput, which never quotes the URL."""
        scheme, _, rest = url.strip().partition("://")
        if scheme.partition("+")[0] not in ("postgres", "postgresql"):  # SQLAlchemy adds +driver
            raise BadInput(f"{_NAME} is not a valid postgresql:// URL")
        place, _, query = rest.partition("?")
        authority, _, database = place.partition("/")
        login, at, hosts = authority.rpartition("@")
        given = {key: os.environ[name] for key, name in _VARIABLES.items() if os.environ.get(name)}
        given |= parse_qsl(query)

        self._timeout = _whole_number(given, "connect_timeout", 0) or _CONNECT_SECONDS
        self._keepalives = _whole_number(given, "keepalives", 1)
        self._tcp = {name: _whole_number(given, key, usual) for key, (name, usual) in _TCP_OPTIONS.items()}
        _refuse_unenforceable(given)
        self._binds_channel = given.get("channel_binding") == "require"
        self._ssl = _settle_tls(given)
        if addresses := given.pop("hostaddr", None):
            if given.get("sslmode") == "verify-full":
                raise BadInput(
                    f"{_NAME}: hostaddr cannot be used with sslmode=verify-full; give only the host"
                )
            hosts = _with_addresses(hosts, addresses, given.get("port", ""))
        if (schema := given.pop("schema", "public")) != "public":  # Prisma
            given["search_path"] = schema
        if "," in hosts or "," in given.get("host", ""):
            given.setdefault("target_session_attrs", "read-write")
        passed_on = urlencode({key: value for key, value in given.items() if _has_effect(key)})
        login = quote(login, safe="%:") + at  # libpq takes such as @, # and [ as they are
        self._urls = [f"postgresql://{login}{host}/{database}?{passed_on}" for host in hosts.split(",")]

    async def connect(self, **options: Any) -> "Connection":
        """Tries each host in turn with a timeout of its own, beginning with the one that last worked."""
        *others, last = self._urls
        for url in others:
            try:
                return await self._connect_to(url, options)
            except (OSError, asyncpg.TargetServerAttributeNotMatched, asyncpg.OperatorInterventionError):
                continue
        return await self._connect_to(last, options)

    def tls_advice(self) -> str:
        if not self._binds_channel:
            return ""
        return "; channel_binding=require is met by verifying the certificate, so give its CA as sslrootcert"

    async def _connect_to(self, url: str, options: dict[str, Any]) -> "Connection":
        connection: Connection = await asyncpg.connect(url, ssl=self._ssl, timeout=self._timeout, **options)
        self._urls = sorted(self._urls, key=lambda each: each != url)
        tcp = connection._transport.get_extra_info("socket")  # type: ignore[attr-defined]
        if tcp.family != socket.AF_UNIX:
            tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, self._keepalives)
            for name, value in self._tcp.items():
                if value and hasattr(socket, name):
                    tcp.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return connection


def _has_effect(key: str) -> bool:
    return key not in _WITHOUT_EFFECT and not key.startswith("pool_")


def _with_addresses(hosts: str, addresses: str, port: str) -> str:
    """Each name gives way to its address, and keeps its port."""
    places = []
    for host, address in zip(hosts.split(","), addresses.split(","), strict=True):
        own_port = urlsplit(f"//{host}").port or port
        places.append((f"[{address}]" if ":" in address else address) + (f":{own_port}" if own_port else ""))
    return ",".join(places)


def _whole_number(given: dict[str, str], key: str, usual: int) -> int:
    try:
        return max(int(given.pop(key, usual)), 0)
    except ValueError:
        raise BadInput(f"{_NAME}: {key} must be a whole number") from None


def _refuse_unenforceable(given: dict[str, str]) -> None:
    for key, harmless in _UNENFORCEABLE.items():
        if key in given and given.pop(key) not in harmless:
            raise BadInput(f"{_NAME}: tracegrade cannot enforce this {key}; use sslmode=verify-full instead")


def _settle_tls(given: dict[str, str]) -> ssl.SSLContext | None:
    """Leaves in `given` what asyncpg can do, or returns a context that trusts the system's authorities."""
    older_spellings = given.pop("ssl", None), given.pop("requiressl", None)
    if {"true", "require", "1"} & set(older_spellings) or given.get("sslmode") == "no-verify":
        if given.get("sslmode") not in ("verify-ca", "verify-full") and given.get("sslrootcert") != "system":
            given["sslmode"] = "require"
    elif not set(older_spellings) <= {None, "false", "0"}:
        raise BadInput(f"{_NAME}: write sslmode in place of ssl or requiressl")
    if given.get("sslrootcert") == "system" and given.setdefault("sslmode", "verify-full") != "verify-full":
        raise BadInput(f"{_NAME}: sslrootcert=system needs sslmode=verify-full")
    binding, prisma_mode = given.pop("channel_binding", "prefer"), given.pop("sslaccept", None)
    if "sslidentity" in given:
        raise BadInput(f"{_NAME}: in place of sslidentity, give PEM files as sslcert and sslkey")
    if prisma_mode and "sslcert" in given and "sslkey" not in given:
        # Prisma's name for the server's authority.
        given.setdefault("sslrootcert", given.pop("sslcert"))
    if binding not in ("disable", "prefer", "require"):
        raise BadInput(f"{_NAME}: channel_binding must be disable, prefer or require")
    # asyncpg has no channel binding. Verifying the server's certificate and name also keeps out an impostor.
    if binding == "require" or prisma_mode == "strict":
        if given.get("sslmode") == "disable":
            raise BadInput(
                f"{_NAME}: sslmode=disable contradicts channel_binding=require or sslaccept=strict"
            )
        given["sslmode"] = "verify-full"
        given.setdefault("sslrootcert", "system")
    return _system_trust(given) if given.get("sslrootcert") == "system" else None


def _system_trust(given: dict[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])  # sslnegotiation=direct needs it
    if certificate := given.get("sslcert"):
        context.load_cert_chain(certificate, given.get("sslkey"), given.get("sslpassword", ""))
    if revoked := given.get("sslcrl"):
        context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if given.get("ssl_min_protocol_version") == "TLSv1.3":
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    return context
