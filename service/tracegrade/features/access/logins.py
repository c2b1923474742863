"""Console logins. Each is a signed cookie, which every replica accepts until it expires or is ended."""

import hmac
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple

from tracegrade.adapters.store import tokens as store
from tracegrade.adapters.store.database import Database, timestamp

LOGIN_SECONDS = 12 * 3600


class Login(NamedTuple):
    id: str
    expires: int
    person: str


def sign_login(secret_key: bytes, token: bytes, person: str) -> str:
    """`token` is the digest of the token that was shown. Changing or revoking it thus ends its logins."""
    name = urlsafe_b64encode(person.encode()).decode().rstrip("=")
    claim = f"{secrets.token_hex(16)}.{int(time.time()) + LOGIN_SECONDS}.{name}"
    return f"{claim}.{_signature(secret_key, token, claim)}"


def read_login(secret_key: bytes, token: bytes, cookie: str) -> Login | None:
    """None unless the cookie was signed for this token and has not expired."""
    claim, _, signature = cookie.rpartition(".")
    if not hmac.compare_digest(signature.encode(), _signature(secret_key, token, claim).encode()):
        return None
    login_id, expires, name = claim.split(".")
    if int(expires) <= time.time():
        return None
    return Login(login_id, int(expires), urlsafe_b64decode(name + "==").decode())


async def end_login(db: Database, login: Login) -> None:
    await store.end_login(db, login.id, timestamp(login.expires))


async def has_ended(db: Database, login: Login) -> bool:
    return await store.login_has_ended(db, login.id)


def _signature(secret_key: bytes, token: bytes, claim: str) -> str:
    return hmac.digest(secret_key, b"login:" + token + claim.encode(), "sha256").hex()
