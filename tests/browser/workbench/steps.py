"""What a person does on many pages."""

import json
import os
import shutil
import subprocess
import sys

from tests.shared import require


def field(page, label):
    return page.get_by_label(label, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def unfold(page, summary):
    page.locator("summary", has_text=summary).click()


def refusal_beside(page, label):
    return page.locator(".field", has=field(page, label)).get_by_role("alert")


def as_file(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}


def shown_id(page):
    return page.url.rpartition("/")[2]


def number_in(locator):
    return float(locator.inner_text().replace(",", "").replace("−", "-").rstrip("%"))


def downloaded(page, name):
    with page.expect_download() as started:
        button(page, name).click()
    return started.value.path()


def run_snippets(page, folder, **variables):
    """Copy the curl and the Python from a Predict tab, run both, and give the predictions that each got."""
    require(shutil.which("curl"), "curl")
    page.context.grant_permissions(["clipboard-read"])
    environment = os.environ | {"no_proxy": "*"} | variables

    def run(language, program):
        button(page, f"Copy the {language}").click()
        code = page.evaluate("navigator.clipboard.readText()")
        return subprocess.check_output([program], input=code, cwd=folder, env=environment, text=True)

    return json.loads(run("curl", "sh"))["predictions"], json.loads(run("Python", sys.executable))
