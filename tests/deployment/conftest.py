import pytest

from tests.support.servers import SingleNode


@pytest.fixture(scope="session")
def spare(mongodb):
    """A replica set of one for the tests that change a server's settings, and put them back."""
    with SingleNode(mongodb) as server:
        yield server
