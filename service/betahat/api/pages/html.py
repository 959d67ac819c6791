"""Templates to answers. A page holds all that it needs, and its policy lets it load and run nothing else."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from betahat.charts import words
from betahat.metrics.plain import label_text

_TEMPLATES = Environment(
    loader=PackageLoader("betahat.api.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"METRICS": words.METRICS, "SIDES": words.SIDES, "MEASURES": words.MEASURES}
_TEMPLATES.filters |= {
    write.__name__: write
    for write in (
        words.number,
        words.datum,
        words.span,
        words.metric,
        words.p_value,
        label_text,
        words.counted,
        words.model_name,
        words.setting,
        words.ratio_text,
        words.contender_name,
    )
}


@cache
def _policy() -> str:
    style = b64encode(sha256(_TEMPLATES.get_template("style.css").render().encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{style}'; img-src data:; base-uri 'none'; form-action 'self'"


def page(template: str, path: str, status: int = 200, **values: Any) -> HTMLResponse:
    """`path` is the address that the browser shows. Links are relative to it, unless `values` has a `root`."""
    root = "../" * (path.count("/") - 1) or "./"
    headers = {
        "Content-Security-Policy": f"{_policy()}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
    }
    text = _TEMPLATES.get_template(template).render({"root": root, "policy": _policy()} | values)
    return HTMLResponse(text, status, headers)


def scheme_of(request: Request) -> str:
    """How the browser reached us, which may be through a proxy that ends TLS."""
    return "https" if request.headers.get("x-forwarded-proto") == "https" else request.scope["scheme"]
