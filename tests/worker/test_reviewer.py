"""The reviewer: its election, stalled jobs and retention."""

import asyncio
import signal
import time

import pytest
from pymongo import AsyncMongoClient

from jobqueue import JobNotFound, Queue
from tests.support.waiting import until, until_sync
from tests.worker.helpers import (
    Commands,
    add,
    add_many,
    collection,
    counts,
    finishes,
    nothing,
    prints,
    release,
    run,
    start_worker,
)


async def reviewers(q):
    return [worker.id for worker in await q.workers() if worker.reviewer]


async def test_one_willing_worker_is_elected_and_another_follows_it(q):
    async with q.worker(nothing, master=False), q.worker(nothing) as first:
        assert await until(lambda: reviewers(q)) == [first.id]
        async with q.worker(nothing, master_interval=0.2) as second:
            assert await reviewers(q) == [first.id]
            first.stop()
            await first.wait()
            assert await until(lambda: reviewers(q)) == [second.id]


async def test_reviewers_without_handlers_retry_stalled_jobs_by_their_stored_options(q, spawn):
    retried = await add(q, name="hold", backoff="fixed", retry_delay="1h")
    last_try = await add(q, name="hold", retry_max=0)
    for job in (retried, last_try):
        worker = await start_worker(spawn, q, lease=1, master=False)
        await prints(worker, f"started {job.id}")
        worker.kill_group()
    passes = []

    async def review_twice_at_once():
        passes.extend(await asyncio.gather(q.review(), q.review()))
        return not await q.count_jobs(status="active")

    await until(review_twice_at_once, 20, every=0.2)
    assert (sum(each["stalled"] for each in passes), sum(each["terminated"] for each in passes)) == (2, 1)
    retried, last_try = await q.get_job(retried.id), await q.get_job(last_try.id)
    assert (retried.status, retried.retry_count, retried.error.type) == ("failed", 1, "JobStalled")
    assert (retried.date_enable - retried.date_failed).total_seconds() == pytest.approx(3600, abs=0.01)
    assert (last_try.status, last_try.error.type) == ("terminated", "JobStalled")


async def test_constant_reviews_reset_no_live_job(q):
    async def handler(job):
        await asyncio.sleep(0.01)

    await add_many(q, 500)
    async with q.worker(handler, concurrency=10, master_interval=0.01):
        while await q.count_jobs(status="completed") < 500:
            assert (await q.review())["stalled"] == 0
    assert {job.process_count async for job in q.iter_jobs()} == {1}


async def test_a_lease_renewed_between_the_reviewers_read_and_write_holds(q, spawn, server, tmp_path):
    job = await add(q, name="hold")
    worker = await start_worker(spawn, q, lease=1, master=False)
    await prints(worker, f"started {job.id}")
    worker.freeze()
    resets = []
    with server.client() as direct:

        def let_the_worker_renew_first(command):
            if "update" in command and "JobStalled" in str(command):
                resets.append(command)
                worker.thaw()
                until_sync(lambda: collection(direct, q).find_one()["at"] > time.time())

        async with (
            AsyncMongoClient(server.url, event_listeners=[Commands(let_the_worker_renew_first)]) as client,
            Queue(q.name, client=client) as reviewer,
        ):
            while not resets:
                assert (await reviewer.review())["stalled"] == 0
    release(tmp_path, job, worker)
    done = await q.wait_job(job, timeout=20)
    assert (done.status, done.process_count) == ("completed", 1)


async def test_the_reviewer_runs_alone_until_a_signal(q, spawn):
    await run(q, nothing, retention=0.1)
    reviewer = spawn.code(f"import jobqueue; jobqueue.SyncQueue({q.name!r}).run_reviewer(interval=0.1)")
    await counts(q, 0)
    reviewer.send_signal(signal.SIGTERM)
    assert await finishes(reviewer) == ""


async def test_finished_jobs_are_removed_after_their_retention_and_others_are_not(q):
    kept = await run(q, nothing)
    waiting, expiring = await add(q, retention=0.1), await add(q, retention=0.1)
    await q.cancel_job(expiring)

    async def expired():
        return (await q.review())["expired"]

    assert await until(expired) == 1
    assert {job.id for job in await q.find_jobs()} == {kept.id, waiting.id}
    with pytest.raises(JobNotFound):
        await q.wait_job(expiring)


@pytest.mark.core
async def test_no_retention_removes_a_job_at_once_but_its_waiter_gets_the_outcome(q, spawn):
    job = await add(q, retention=0)
    waiter = asyncio.create_task(q.wait_job(job, timeout=30))
    worker = await start_worker(spawn, q)
    assert (await waiter).result == worker.pid
    assert await q.get_job(job.id) is None
    assert (await q.summary())["total"] == 0


async def test_close_ends_a_lone_reviewer(q):
    reviewing = asyncio.create_task(q.run_reviewer(interval=0.1))
    await until(lambda: reviewers(q))
    await q.close()
    await asyncio.wait_for(asyncio.shield(reviewing), 5)
