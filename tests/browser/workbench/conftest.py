from urllib.parse import urlsplit

import pytest

from tests.calls import houses, upload


@pytest.fixture
def page(page):
    """A page that fails its test on an error in a script or of the content policy, or a request to another host."""
    faults = []

    def on_console(message):
        # Chromium logs the status of each of the API's refusals, which the tests check on the page.
        is_refusal = "responded with a status of 4" in message.text and "/static/" not in message.location["url"]
        if message.type == "error" and not is_refusal:
            faults.append(message.text)

    def on_request(request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            faults.append(request.url)

    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", lambda error: faults.append(error.message))
    yield page
    assert faults == []


@pytest.fixture(scope="session")
def dataset(client):
    return upload(client, houses(), name="workbench-houses")
