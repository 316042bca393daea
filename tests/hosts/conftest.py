import textwrap

import pytest


@pytest.fixture
def sq(q):
    with q.sync as queue:
        yield queue


@pytest.fixture
def application(tmp_path, queue_name):
    """Writes `app.py`, in which `NAME` is the test's queue."""
    return lambda source: (tmp_path / "app.py").write_text(f"NAME = {queue_name!r}\n{textwrap.dedent(source)}")


@pytest.fixture
def script(application, spawn):
    """Runs such a file to its end, and returns what it printed."""

    def run(source, **options):
        application(source)
        return spawn("app.py", **options).finish(30)

    return run
