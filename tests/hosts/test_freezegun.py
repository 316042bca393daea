"""An application's tests that freeze time. Each runs in a process of its own, as a freeze reaches every thread."""

import textwrap
import time

import pytest

from tests.faults.helpers import with_options

APP = """
import asyncio
from datetime import UTC, date, datetime
from freezegun import freeze_time

def make(mock=False):
    from jobqueue import Queue
    from mongomock_motor import AsyncMongoMockClient

    queue = Queue(NAME, client=AsyncMongoMockClient() if mock else None)

    @queue.task(retry_max=1)
    async def today(day: date, at: datetime) -> date:
        from jobqueue import current_job

        await asyncio.sleep(0.01)
        if not current_job().retry_count:
            raise ValueError
        return date.today()

    return queue, today

def jobs_of(today):
    options = [{}, {"delay": "1h"}, {"delay": "1h", "persistent": False}]
    return [today.options(**each).job(date(2020, 1, 1), datetime.now(UTC)) for each in options]

def check(jobs):
    assert [(job.status, job.result) for job in jobs] == [("completed", str(date.today()))] * 3, jobs
    assert all(abs(job.date_finished - job.date_created).total_seconds() < 60 for job in jobs)

def blocking(queue, today):
    from jobqueue.testing import drain_sync

    jobs = queue.sync.add_jobs(jobs_of(today))
    drain_sync(queue, raise_errors=False)
    queue.sync.review()
    check([queue.sync.get_job(job) for job in jobs])

async def awaiting(queue, today):
    from jobqueue.testing import drain

    jobs = await queue.add_jobs(jobs_of(today))
    await drain(queue, raise_errors=False)
    check([await queue.get_job(job) for job in jobs])
"""


@pytest.mark.parametrize("mock", [False, True], ids=["server", "mock"])
def test_jobs_complete_before_within_and_after_each_kind_of_freeze(script, mock):
    source = f"""
        made = make({mock})
        blocking(*made)
        for frozen in (freeze_time("2020-02-03"), freeze_time("2090-02-03", tick=True)):
            with frozen:
                blocking(*made)
                asyncio.run(awaiting(*made))
        blocking(*made)
    """
    assert "Traceback" not in script(APP + textwrap.dedent(source))


def test_a_first_import_within_the_freeze(script, sq):
    source = """
        with freeze_time("2020-02-03"):
            made = make()
            blocking(*made)
        blocking(*made)
    """
    script(APP + textwrap.dedent(source))
    assert sq.count_jobs(status="completed") == 4
    assert all(abs(job.date_finished.timestamp() - time.time()) < 600 for job in sq.iter_jobs())


def test_the_drivers_timeouts_still_run_out(script, proxy):
    proxy.cut()
    source = """
        import asyncio, freezegun, jobqueue

        with freezegun.freeze_time("2020-02-03"):
            try:
                asyncio.run(jobqueue.Queue(NAME).summary())
            except jobqueue.QueueUnavailable as error:
                print(error)
    """
    assert "cannot reach MongoDB" in script(source, env={"JOBQUEUE_URL": with_options(proxy.url, timeoutMS=300)})
