import pytest

from tests.cluster.postgres import running_postgres


@pytest.fixture
def postgres():
    """A server of the test's own, which it may stop."""
    with running_postgres() as server:
        yield server
