"""Who may ask what.

With keys, every request needs one. A browser that has signed in has the rights of the key that it typed.

Without keys the server is on loopback, where the only stranger is a web page in the user's own browser: it
can reach us under a name that it controls (DNS rebinding), or post a form.
"""

import re
from collections.abc import Iterable
from hashlib import blake2s

from starlette.types import Scope

from betahat.api.middleware.sessions import session_key
from betahat.api.problems import Forbidden, Unauthorized
from betahat.errors import quote
from betahat.settings import Settings

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
# What the guard notes in a request's scope.
WANTED_PAGE, CALLERS_KEY = "betahat.wanted_page", "betahat.callers_key"
READ_ONLY, PREDICT_ONLY = "betahat.read_only", "betahat.predict_only"
# Orchestrators probe without keys, and Swagger UI and the form must load before a key can be typed.
READINESS_PROBES = {"/health/ready", "/v2/health/ready"}
OPEN_PATHS = {*READINESS_PROBES, "/health/live", "/v2/health/live", "/openapi.json", "/docs", SIGN_IN, SIGN_OUT}
SWAGGER_FILES, WORKBENCH_FILES = "/docs/static/", "/workbench/static/"
# These change nothing, and browsers keep their answers from other sites.
SAFE_METHODS = {"GET", "HEAD", "OPTIONS"}
# Like a prediction, these are POSTs only because they have a body. They store nothing.
READING_POSTS = {"/evaluate", "/workbench/snippets"}

_PAGE = re.compile(r"/|/workbench(/.*)?|/(datasets|models)/[^/]+/report")
_LOOPBACK_HOST = re.compile(rb"(?i)(127(\.\d{1,3}){3}|([a-z0-9-]+\.)*localhost\.?|\[::1\])(:\d*)?")


def is_open(path: str) -> bool:
    return path in OPEN_PATHS or path.startswith((SWAGGER_FILES, WORKBENCH_FILES))


def is_page(path: str) -> bool:
    return _PAGE.fullmatch(path) is not None


def asks_for_html(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    return scope["method"] == "GET" and b"text/html" in headers.get(b"accept", b"")


def _bearer_key(authorization: bytes) -> bytes | None:
    scheme, _, key = authorization.partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else None


def _digest(key: bytes) -> bytes:
    # Keys are looked up by digest, so the time that a look-up takes says nothing about them.
    return blake2s(key).digest()


def _digests(keys: Iterable[str]) -> set[bytes]:
    return {_digest(key.encode()) for key in keys}


def _is_from_our_page(headers: dict[bytes, bytes]) -> bool:
    if site := headers.get(b"sec-fetch-site"):
        return site in (b"same-origin", b"none")
    # Browsers send Sec-Fetch-Site only to HTTPS and loopback.
    return headers.get(b"origin", b"").partition(b"://")[2] == headers.get(b"host")


class Guard:
    def __init__(self, settings: Settings) -> None:
        self._has_keys = settings.has_keys
        self._read_keys = _digests(settings.read_keys)
        self._api_keys = _digests(settings.api_keys)
        self._predict_keys = _digests(settings.predict_keys)
        self._session_keys = settings.keys_that_read
        self._origins = {origin.encode() for origin in settings.cors_origins}

    def check(self, scope: Scope, headers: dict[bytes, bytes], for_predict_keys: bool) -> None:
        if self._has_keys:
            if not is_open(scope["path"]):
                self._check_key(scope, headers, for_predict_keys)
        elif not _LOOPBACK_HOST.fullmatch(host := headers.get(b"host", b"localhost")):
            raise Forbidden(
                "host_not_allowed",
                f"Without keys the server answers only to localhost, not to {quote(host.decode('latin-1'))}. "
                "Set BETAHAT_API_KEYS to reach it by another name.",
            )
        from_browser = b"origin" in headers or b"sec-fetch-site" in headers
        if from_browser and scope["method"] not in SAFE_METHODS and not self._is_trusted_site(headers):
            raise Forbidden(
                "cross_site_request",
                "A page on another site may not send this request. To allow it, add its origin to "
                "BETAHAT_CORS_ORIGINS.",
            )

    def _check_key(self, scope: Scope, headers: dict[bytes, bytes], for_predict_keys: bool) -> None:
        key = _bearer_key(headers.get(b"authorization", b""))
        if key is None and (key := self._key_of_session(scope, headers)) is None:
            self._send_to_sign_in(scope, headers)
            return
        scope[CALLERS_KEY], digest = key, _digest(key)
        if digest in self._api_keys:
            return
        if digest in self._read_keys:
            if not (for_predict_keys or scope["method"] in SAFE_METHODS or scope["path"] in READING_POSTS):
                raise Forbidden("key_out_of_scope", "This key can change nothing. Use one of BETAHAT_API_KEYS.")
            scope[READ_ONLY] = True
            return
        if digest not in self._predict_keys:
            raise Unauthorized("wrong_key", "That is not one of this server's keys.")
        if not for_predict_keys:
            raise Forbidden("key_out_of_scope", "This key can only ask for predictions. Use one of BETAHAT_API_KEYS.")
        scope[PREDICT_ONLY] = True

    def _key_of_session(self, scope: Scope, headers: dict[bytes, bytes]) -> bytes | None:
        """A browser adds its cookie to other sites' requests too, so not even a CORS origin may write with it."""
        key = session_key(headers.get(b"cookie", b""), self._session_keys)
        if key and scope["method"] not in SAFE_METHODS and not _is_from_our_page(headers):
            raise Forbidden(
                "cross_site_request",
                "A signed-in browser may send this request only from this server's own pages. From anywhere else, "
                "send a key. A proxy must pass on the Host header.",
            )
        return key

    def _send_to_sign_in(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        """A browser gets the form in place of a page, or of whatever else was typed into its address bar."""
        is_navigating = headers.get(b"sec-fetch-mode") == b"navigate"
        if not (asks_for_html(scope, headers) and (is_navigating or is_page(scope["path"]))):
            raise Unauthorized("key_required", "Send a key, as `Authorization: Bearer <key>`.")
        scope[WANTED_PAGE], scope["path"] = scope["path"], SIGN_IN

    def _is_trusted_site(self, headers: dict[bytes, bytes]) -> bool:
        return headers.get(b"origin", b"") in self._origins or b"*" in self._origins or _is_from_our_page(headers)
