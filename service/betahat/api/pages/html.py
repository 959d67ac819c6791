"""Templates to answers, each with a policy on what it may load."""

import re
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
# The API's messages put an option's name in backticks. Those around other text may be a formula's, and must stay.
_TEMPLATES.filters["split_at_options"] = re.compile(r"(?<!\S)`([a-z_.]+)`").split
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
def report_styles() -> str:
    return _TEMPLATES.get_template("style.css").render()


def page(template: str, policy: str, status: int = 200, **values: Any) -> HTMLResponse:
    """`policy` is the content security policy, which says what the page may load and run."""
    headers = {
        "Content-Security-Policy": f"{policy}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(values, policy=policy), status, headers)


def report_page(template: str, root: str, **values: Any) -> HTMLResponse:
    """A report holds all that it needs, and may load and run nothing else. Its links start with the address `root`."""
    style = b64encode(sha256(report_styles().encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{style}'; img-src data:; base-uri 'none'; form-action 'self'"
    return page(template, policy, root=root, **values)


def scheme_of(request: Request) -> str:
    """How the browser reached us, which may be through a proxy that ends TLS."""
    return "https" if request.headers.get("x-forwarded-proto") == "https" else request.scope["scheme"]
