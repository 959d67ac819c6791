import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server import PATIENCE_SECONDS
from tests.shared import require

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def chromium():
    require(program := shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def page(chromium):
    with chromium.new_context() as context:
        yield context.new_page()
