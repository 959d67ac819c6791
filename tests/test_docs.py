"""The manual is true: its requests give the answers shown, and it names every setting, error and warning."""

import ast
import re

import pytest

from betahat.settings import Settings
from tests.manual import IMAGES, PAGES, README, ROOT, Example, charts, examples, make_folder
from tests.server import Server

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


def test_every_chart_is_shown_on_a_page():
    assert {image.name for image in IMAGES.iterdir()} == {name for page in PAGES for name in charts(page)}


@pytest.fixture(scope="module")
def manual_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("manual")) as server:
        yield server


def follow(page, url, folder):
    """Run a page's requests in order, and list where its answers and charts are not the real ones."""
    wrong = [line for example in examples(page) for line in example.differences(example.run(url, folder))]
    return wrong + [f"no request draws {name}" for name in charts(page) if not (folder / name).exists()]


@pytest.fixture(scope="module")
def readme_differences(manual_server, tmp_path_factory):
    """The README runs first, since other pages use the model that it trains."""
    return follow(README, manual_server.url, make_folder(tmp_path_factory.mktemp("readme")))


def test_the_readme_shows_real_answers(readme_differences):
    assert any(example.shown for example in examples(README))
    assert readme_differences == []


@pytest.mark.usefixtures("readme_differences")
@pytest.mark.parametrize("page", [page for page in PAGES[1:] if examples(page)], ids=lambda page: page.name)
def test_a_page_shows_real_answers(manual_server, tmp_path, page):
    assert follow(page, manual_server.url, make_folder(tmp_path)) == []


@pytest.mark.parametrize(
    ("answer_format", "shown", "true"),
    [
        ("json", '{"id": "mdl_...", "r2": 0.86, "terms": ["a", "..."]}', True),
        ("json", '{"r2": 0.87}', False),
        ("json", '{"r2": 0.860}', False),
        ("json", '{"terms": ["a"]}', False),
        ("json", '{"id": "ds_..."}', False),
        ("json", '{"auc": 0.86}', False),
        ("text", "a 1.3\n...\nc 3", True),
        ("text", "a 1.2", False),
        ("text", "c 3\na 1.3", False),
    ],
)
def test_an_answer_may_be_abridged_and_rounded_but_not_wrong(answer_format, shown, true):
    printed = {"json": '{"id": "mdl_7", "r2": 0.8632, "terms": ["a", "b"]}', "text": "a 1.26 x\nb 2\nc 3"}
    assert (Example("sh", "", answer_format, shown).differences(printed[answer_format]) == []) == true
