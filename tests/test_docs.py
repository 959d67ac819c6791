"""The manual is true: its requests run, and it names every setting, error code and warning code."""

import ast
import os
import re
import subprocess
from pathlib import Path

import pytest

from betahat.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
CODED = {
    *("BetahatError", "Invalid", "InvalidFields", "NotFound", "Conflict", "TooLarge", "Busy", "Unavailable"),
    *("Unauthorized", "Forbidden", "Notice", "__init__", "_note"),
}


def codes_in_source():
    for file in (ROOT / "service").rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_text())):
            if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] in CODED:
                for code in [*call.args[:1], *(word.value for word in call.keywords if word.arg == "code")]:
                    if isinstance(code, ast.Constant):
                        yield code.value


def test_every_setting_is_documented():
    assert [name for name in Settings.model_fields if f"BETAHAT_{name.upper()}`" not in MANUAL] == []


def test_every_error_and_warning_code_is_documented():
    codes = set(codes_in_source())
    assert {"separation", "ragged_row", "model_not_found", "out_of_range"} <= codes
    assert sorted(code for code in codes if f"`{code}`" not in MANUAL) == []


def test_every_link_between_pages_leads_somewhere():
    for page in PAGES:
        for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_requests_run(start_server, tmp_path, page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    script = "\n".join(block for block in blocks if "make " not in block).replace("localhost:8000", start_server().url)
    (tmp_path / "data").symlink_to(ROOT / "data")
    strict = 'set -e; curl() { command curl -sS --fail-with-body "$@"; }\n'
    environment = os.environ | {"NO_PROXY": "*"}
    run = subprocess.run(
        ["bash", "-c", strict + script], cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout[-500:] + run.stderr
    assert '"predictions":' in run.stdout
