"""The cookie of a signed-in browser: an expiry time, signed with the key that was typed.

It needs no storage, so every worker and replica accepts it, and it dies with its key.
"""

import hmac
import re
import time
from collections.abc import Iterable

COOKIE = "betahat_session"
LIFETIME_SECONDS = 12 * 3600

_SESSION = re.compile(rb"(?:^|;\s*)%b=([0-9]{1,12})\.([0-9a-f]{64})" % COOKIE.encode())


def _signature(key: str, expiry: int) -> str:
    return hmac.digest(key.encode(), f"signed in until {expiry}".encode(), "sha256").hex()


def new_session(key: str) -> str:
    expiry = int(time.time()) + LIFETIME_SECONDS
    return f"{expiry}.{_signature(key, expiry)}"


def session_key(cookie_header: bytes, keys: Iterable[str]) -> bytes | None:
    """The key that the browser signed in with, or None if it has no valid session."""
    if not (found := _SESSION.search(cookie_header)) or (expiry := int(found[1])) < time.time():
        return None
    signature = found[2].decode()
    return next((key.encode() for key in keys if hmac.compare_digest(signature, _signature(key, expiry))), None)
