"""A failure as a page, for a browser that asked for a page or for an address that nothing is at."""

from starlette.requests import Request
from starlette.responses import Response

from betahat.api.middleware.guard import asks_for_html, is_page
from betahat.api.pages.workbench.rendering import workbench_page
from betahat.api.problems import headers_for, problem_of, refusal_for


async def show_failure(request: Request, error: Exception) -> Response:
    """Raises the error again where the caller should get a problem document."""
    scope = request.scope
    refusal = refusal_for(error, scope) if asks_for_html(scope, dict(scope["headers"])) else None
    if refusal is None or not (is_page(scope["path"]) or refusal.code == "no_such_route"):
        raise error
    problem = problem_of(refusal)
    answer = workbench_page("failure.html", request, problem.status, problem=problem)
    answer.headers.update(headers_for(refusal, problem.status) or {})
    return answer
