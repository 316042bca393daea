import pytest

from jobqueue import Queue


@pytest.fixture(params=[True, False], ids=["stored", "in memory"])
def persistent(request):
    """A test that asks for this runs twice, and the second time the jobs of `q` are memory-only."""
    return request.param


@pytest.fixture
async def q(q, url, request):
    if "persistent" not in request.fixturenames or request.getfixturevalue("persistent"):
        yield q
    else:
        async with Queue(q.name, url, job_options={"persistent": False}) as in_memory:
            yield in_memory
