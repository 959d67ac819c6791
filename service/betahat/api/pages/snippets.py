"""A request for predictions as code to copy."""

import json
import shlex
from pprint import pformat
from typing import Any, NamedTuple, Self

from starlette.requests import Request

from betahat.api.pages.html import scheme_of
from betahat.settings import Settings

# Linux refuses a command with an argument of 128 kB.
LONGEST_ARGUMENT = 100_000

_PYTHON = """{imports}
from urllib.request import Request, urlopen

body = {body}
headers = {headers}
url = {url!r}
request = Request(url, json.dumps(body).encode(), headers)
with urlopen(request) as answer:
    print(json.load(answer)["predictions"])"""


def server_address(request: Request, settings: Settings) -> str:
    """The whole address by which the request reached us, so that copied code and a saved report still lead here."""
    return f"{scheme_of(request)}://{request.headers.get('host', 'localhost')}{settings.root_path}/"


class Call(NamedTuple):
    url: str
    body: dict[str, Any]
    # Whether it needs a key, which the code reads from the variable API_KEY.
    keyed: bool

    @classmethod
    def to_predict(cls, request: Request, settings: Settings, body: dict[str, Any]) -> Self:
        return cls(f"{server_address(request, settings)}predict", body, settings.has_keys)

    def as_curl(self) -> str:
        body = json.dumps(self.body, ensure_ascii=False)
        command = f"curl {shlex.quote(self.url)} -H 'content-type: application/json'"
        command += ' -H "authorization: Bearer $API_KEY"' if self.keyed else ""
        if len(body.encode()) > LONGEST_ARGUMENT:
            return f"printf %s {shlex.quote(body)} | {command} -d @-"
        return f"{command} -d {shlex.quote(body)}"

    def as_python(self) -> str:
        authorization = ", 'authorization': 'Bearer ' + os.environ['API_KEY']" if self.keyed else ""
        return _PYTHON.format(
            imports="import json\nimport os" if self.keyed else "import json",
            body=pformat(self.body, sort_dicts=False).replace("\n", "\n" + " " * len("body = ")),
            headers=f"{{'content-type': 'application/json'{authorization}}}",
            url=self.url,
        )
