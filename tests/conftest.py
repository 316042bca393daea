"""Options and fixtures for every test. docs/contributing.md describes them."""

import os
import shutil
import signal
import uuid
from contextlib import AsyncExitStack, ExitStack

import pytest

from jobqueue.local.binary import DEFAULT_SERIES, install_mongod
from jobqueue.local.mongod import Mongod
from jobqueue.local.scratch import Scratch
from tests.faults.helpers import with_options
from tests.support.processes import Spawner
from tests.support.proxy import Proxy
from tests.support.servers import TOPOLOGIES


def pytest_addoption(parser):
    parser.addoption("--mongodb", default=DEFAULT_SERIES, help="7.0, 8.0 (default), or 8 for the newest 8.x")
    parser.addoption("--topology", default="single", choices=list(TOPOLOGIES), help="what `url` leads to")
    parser.addoption("--slow", action="store_true", help="also run the tests marked `slow`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    # A long test that started last would run with the other cores idle.
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)


def pytest_configure(config):
    # Set before collection, which may import a module that uses a queue. An empty URL refuses such a use.
    config.scratch = Scratch()
    config.add_cleanup(config.scratch.close)
    os.environ["JOBQUEUE_HOME"] = str(config.scratch.path / "home")
    os.environ["JOBQUEUE_URL"] = ""
    os.environ.pop("KUBERNETES_SERVICE_HOST", None)
    # A shell's `&` ignores Ctrl-C, which the processes that tests interrupt would inherit.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart(session):
    # Here the download counts against no test's timeout.
    install_mongod(session.config.getoption("mongodb"))


def pytest_report_header(config):
    return f"mongodb: {config.getoption('mongodb')}, topology: {config.getoption('topology')}"


@pytest.fixture(scope="session")
def mongodb(pytestconfig):
    """The MongoDB series under test."""
    return pytestconfig.getoption("mongodb")


@pytest.fixture(scope="session")
def topology(pytestconfig):
    return pytestconfig.getoption("topology")


@pytest.fixture(scope="session")
def server(topology, mongodb):
    """Shared by the tests of one pytest process. To stop or break a server, take one from `new_server`."""
    with TOPOLOGIES[topology](mongodb) as server:
        yield server


@pytest.fixture(scope="session")
def url(server):
    return server.url


@pytest.fixture
def new_server(mongodb):
    """`new_server("replica3")` starts a server for this test alone."""
    with ExitStack() as stack:
        yield lambda topology="single": stack.enter_context(TOPOLOGIES[topology](mongodb))


@pytest.fixture
def proxy(server):
    with Proxy(server) as proxy:
        yield proxy


@pytest.fixture
def queue_name():
    return f"test_{uuid.uuid4().hex[:12]}"


@pytest.fixture
async def q(queue_name, url):
    from jobqueue import Queue

    queue = Queue(queue_name, url)
    yield queue
    try:
        await queue.drop()
    finally:
        await queue.close()


@pytest.fixture
async def connect(queue_name):
    """`connect(url, timeoutMS=1000)` is this test's queue as another process has it: it hears of no local write."""
    from jobqueue import Queue

    async with AsyncExitStack() as stack:
        opened = []

        def connect(url, **options):
            opened.append(Queue(queue_name, with_options(url, **{"appName": f"client{len(opened)}", **options})))
            stack.push_async_callback(opened[-1].close)
            return opened[-1]

        yield connect


@pytest.fixture
def documents(server, queue_name):
    """The collection behind `q`."""
    with server.client(w="majority") as client:
        yield client.jobqueue[f"jobqueue.{queue_name}.jobs"]


@pytest.fixture
def spawn(pytestconfig, tmp_path, url):
    """Starts real processes with JOBQUEUE_URL set, and kills them afterwards."""
    spawner = Spawner(tmp_path, pytestconfig.scratch, {"JOBQUEUE_URL": url})
    yield spawner
    spawner.close()


@pytest.fixture
def home(pytestconfig, monkeypatch):
    """A fresh JOBQUEUE_HOME, not yet created, with JOBQUEUE_URL unset. Its server is stopped afterwards."""
    path = pytestconfig.scratch.path / f"home-{uuid.uuid4().hex[:12]}"
    monkeypatch.setenv("JOBQUEUE_HOME", str(path))
    monkeypatch.delenv("JOBQUEUE_URL", raising=False)
    yield path
    if mongod := Mongod.find(path / "server"):
        mongod.kill()
    shutil.rmtree(path, ignore_errors=True)
