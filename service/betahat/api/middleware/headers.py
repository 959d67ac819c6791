"""Headers as ordinary clients and proxies send and need them."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.types import Scope

from betahat.api.middleware.guard import SWAGGER_FILES, WORKBENCH_FILES

Header = tuple[bytes, bytes]

# A client may send these lists as several lines, which mean what one line with this separator does.
_SEPARATORS = {b"accept": b", ", b"prefer": b", ", b"cookie": b"; "}


def join_repeated(scope: Scope) -> dict[bytes, bytes]:
    """Leave one line in the scope for each header, and return them by name."""
    lines: dict[bytes, list[bytes]] = {}
    for name, value in scope["headers"]:
        lines.setdefault(name, []).append(value)
    headers = {
        name: _SEPARATORS[name].join(values) if name in _SEPARATORS else values[-1] for name, values in lines.items()
    }
    scope["headers"] = list(headers.items())
    return headers


class Prefix:
    """The path under which a proxy serves us, which it may or may not remove from each request."""

    def __init__(self, root_path: str, route_paths: Iterable[str]) -> None:
        self._path = root_path
        # Under the prefix /models, a request for /models/x could mean two things. Such a proxy must remove it.
        first_steps = {path.split("/")[1] for path in route_paths}
        self.may_be_sent = bool(root_path) and root_path.split("/")[1] not in first_steps

    def remove(self, path: str) -> str:
        return path.removeprefix(self._path) if f"{path}/".startswith(f"{self._path}/") else path

    def locate(self, location: bytes) -> bytes:
        """One of our addresses as the caller must ask for it. Only the caller knows the scheme and the host."""
        address = urlsplit(location.decode("latin-1"))
        if not address.path.startswith("/"):
            return location
        path = f"{self._path}/{address.path.lstrip('/')}"
        return address._replace(scheme="", netloc="", path=path).geturl().encode("latin-1")


def for_the_caller(headers: Iterable[Header], scope: Scope, prefix: Prefix) -> list[Header]:
    """An answer's headers, with the prefix in its `Location`, and forbidding caches to keep users' data."""
    finished = [(name, prefix.locate(value) if name == b"location" else value) for name, value in headers]
    if scope["path"].startswith(WORKBENCH_FILES):
        # A browser may keep the scripts, but must not mix an earlier release's with this one's pages.
        finished.append((b"cache-control", b"no-cache"))
    elif not scope["path"].startswith(SWAGGER_FILES):
        finished.append((b"cache-control", b"no-store"))
    return finished
