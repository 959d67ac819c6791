"""What a route declares about itself for the middleware, which acts before FastAPI has found the route."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from re import Pattern
from typing import Any, TypeVar

from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope, Send

from betahat.api.middleware.limits import BodyLimit, small_limit
from betahat.api.services import Services
from betahat.settings import Settings

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Handler = Callable[[Services, Scope, dict[bytes, bytes], Receive, Send], Awaitable[None]]


@dataclass(frozen=True)
class RouteRules:
    """A decorator for a route's function. A route without it has the defaults."""

    body_limit: Callable[[Settings], BodyLimit] = small_limit
    # Whether a key that can only predict may call it.
    for_predict_keys: bool = False
    # Whether it is called so often that its successes are logged only when debugging.
    is_quiet: bool = False
    # Plain ASGI that answers in FastAPI's place, whose routing alone takes longer than a one-row prediction.
    # It reads the body itself, through a `LimitedBody`.
    handler: Handler | None = None

    def __call__(self, endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["rules"] = self
        return endpoint


DEFAULT_RULES = RouteRules()


def rules_of(endpoint: Any) -> RouteRules:
    return getattr(endpoint, "rules", DEFAULT_RULES)


class RuleBook:
    """Finds the rules of the route that a request is for."""

    def __init__(self, routes: Iterable[BaseRoute]) -> None:
        self._fixed: dict[tuple[str, str], tuple[str, RouteRules]] = {}
        self._with_parameters: list[tuple[str, Pattern[str], str, RouteRules]] = []
        for route in iter_route_contexts(list(routes)):
            rules = rules_of(route.endpoint)
            if rules is DEFAULT_RULES or route.path is None:
                continue
            for method in route.methods or ():
                if "{" in route.path:
                    self._with_parameters.append((method, route.path_regex, route.path, rules))
                else:
                    self._fixed[method, route.path] = route.path, rules

    def find(self, scope: Scope) -> tuple[str | None, RouteRules]:
        """The route's path as it was declared, and its rules; or None and the defaults."""
        if found := self._fixed.get((scope["method"], scope["path"])):
            return found
        for method, pattern, path, rules in self._with_parameters:
            if method == scope["method"] and (match := pattern.match(scope["path"])):
                scope["path_params"] = match.groupdict()
                return path, rules
        return None, DEFAULT_RULES
