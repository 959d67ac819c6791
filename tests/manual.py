"""Runs the manual's requests, and compares the answers that it shows with the real ones.

A block of code that calls `localhost:8000` is an example. A `json`, `csv` or `text` block straight after it shows
what it prints: fields and lines may be left out, numbers may be rounded, and `...` stands for the rest of a list
or a string. `tests/clients/test_programs.py` runs the examples in TypeScript and Java.

`python -m tests.manual` runs every page, prints what differs, and redraws the charts in `docs/images`.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from PIL import Image

from tests.server import Server

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
IMAGES = ROOT / "docs" / "images"
ADDRESS = "localhost:8000"
EXAMPLE = re.compile(r"```(sh|python|ts|java)\n([^`]*)```(?:\s*```(json|csv|text)\n(.*?)```)?", re.DOTALL)
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")
REST = "..."


@dataclass
class Example:
    language: str
    code: str
    answer_format: str
    shown: str

    def code_for(self, url):
        return self.code.replace(f"http://{ADDRESS}", url).replace(ADDRESS, url)

    def run(self, url, folder):
        """Return what the code prints. An HTTP error fails the example, unless the manual shows that error."""
        fail = "" if re.search(r'"status": 4\d\d', self.shown) else "--fail-with-body"
        shell = f'set -eo pipefail; curl() {{ command curl -sS {fail} "$@"; }}\n'
        code = self.code_for(url)
        command = ["bash", "-c", shell + code] if self.language == "sh" else [sys.executable, "-c", code]
        environment = os.environ | {"NO_PROXY": "*"}
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert run.returncode == 0, self.code + run.stdout[-500:] + run.stderr
        return run.stdout

    def differences(self, printed):
        if self.answer_format == "json":
            return list(json_differences(documents(self.shown), documents(printed)))
        return list(text_differences(self.shown, printed))


def examples(page, languages=("sh", "python")):
    found = [Example(*parts) for parts in EXAMPLE.findall(page.read_text())]
    return [example for example in found if example.language in languages and ADDRESS in example.code]


def charts(page):
    """The file names of the charts that a page shows."""
    return re.findall(r"images/([\w-]+\.png)", page.read_text())


def make_folder(folder):
    """Make a folder stand in for the root of a clone."""
    (folder / "data").symlink_to(ROOT / "data")
    return folder


def documents(text):
    """The JSON documents that follow one another in a text. Decimals keep the digits that they were written with."""
    decoder, found = json.JSONDecoder(parse_float=Decimal), []
    while text := text.lstrip():
        document, end = decoder.raw_decode(text)
        found.append(document)
        text = text[end:]
    return found


def matches(shown, real):
    if isinstance(shown, str) and shown.endswith(REST):
        return isinstance(real, str) and real.startswith(shown.removesuffix(REST))
    if type(shown) in (int, Decimal) and type(real) in (int, Decimal):
        last_digit = Decimal(1).scaleb(Decimal(shown).as_tuple().exponent)
        return abs(shown - real) <= last_digit / 2
    return type(shown) is type(real) and shown == real


def json_differences(shown, real, path=""):
    if isinstance(shown, dict) and isinstance(real, dict):
        for key, value in shown.items():
            yield from json_differences(value, real[key], f"{path}/{key}") if key in real else [f"{path}: no {key}"]
    elif isinstance(shown, list) and isinstance(real, list):
        abridged = shown[-1:] == [REST]
        items = shown[:-1] if abridged else shown
        if not (len(real) > len(items) if abridged else len(real) == len(items)):
            yield f"{path}: shows {len(items)} items of {len(real)}"
        for position, (item, real_item) in enumerate(zip(items, real, strict=False)):
            yield from json_differences(item, real_item, f"{path}/{position}")
    elif not matches(shown, real):
        yield f"{path}: shows {shown}, but is {real}"


def words(line):
    return [Decimal(word) if NUMBER.fullmatch(word) else word for word in re.findall(r"[^\s,\[\]]+", line)]


def text_differences(shown, printed):
    """Each shown line must begin a printed line, in the same order."""
    remaining = map(words, printed.splitlines())
    for line in shown.splitlines():
        wanted = words(line)
        if wanted in ([], [REST]):
            continue
        if not any(len(real) >= len(wanted) and all(map(matches, wanted, real)) for real in remaining):
            yield f"no line like {line!r} in:\n{printed[:1500]}"
            return


def redraw():
    with tempfile.TemporaryDirectory() as temporary, Server(Path(temporary) / "home") as server:
        folder = make_folder(Path(temporary))
        for page in PAGES:
            for example in examples(page):
                for difference in example.differences(example.run(server.url, folder)):
                    print(page.name, difference)
            for name in charts(page):
                with Image.open(folder / name) as chart:
                    chart.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(IMAGES / name, optimize=True)


if __name__ == "__main__":
    redraw()
