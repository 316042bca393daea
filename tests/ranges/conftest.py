import signal
from pathlib import Path

import psutil
import pytest

from tests.ranges.sizes import BACKLOG, SLOTS
from tests.support.waiting import until
from tests.worker.helpers import add_many


@pytest.fixture
async def jobs(q):
    return await add_many(q, BACKLOG, retry_delay=0)


@pytest.fixture
def freeze_worker(q, jobs, spawn, documents):
    """Starts a worker that stops itself in its first job, while that job's lease is on the board alone."""

    async def start(lease=60):
        process = spawn(Path(__file__).with_name("freezing.py"), q.name, SLOTS, lease)
        await until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED, 30)
        assert documents.count_documents({"status": "waiting"}) == BACKLOG
        return process

    return start


@pytest.fixture
async def frozen(freeze_worker):
    process = await freeze_worker()
    yield process
    process.send_signal(signal.SIGKILL)
