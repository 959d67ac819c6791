from contextlib import ExitStack

import pytest

from betahat.settings import Settings
from betahat.store import Store
from tests.server import Server, fresh_database


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with the samples, shared by all tests: use names of your own, and leave the samples be."""
    with fresh_database() as url, Server(tmp_path_factory.mktemp("home"), database_url=url) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture
def database_url():
    with fresh_database() as url:
        yield url


@pytest.fixture
def start_server(tmp_path, database_url):
    """Starts servers of the test's own, with the given settings. They share one home and one database."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            Server(**{"home": tmp_path / "home", "database_url": database_url} | settings)
        )


@pytest.fixture
def settings(tmp_path, database_url):
    return Settings(home=tmp_path / "home", database_url=database_url)


@pytest.fixture
def store(settings):
    """An empty store, on the home and database that `start_server` uses."""
    opened = Store(settings)
    opened.prepare()
    yield opened
    opened.database.disconnect()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Show the shared server's latest tracebacks beside a failure."""
    report = yield
    if report.failed and (running := getattr(item, "funcargs", {}).get("server")):
        for event in (running.events("internal_error") + running.events("training_error"))[-3:]:
            report.sections.append((f"server at {event['time']}", event["traceback"]))
    return report
