"""Guarantees 8 and 9: dead workers' jobs come back, blocked ones do not, and loops outlive their errors."""

import asyncio
from datetime import UTC, datetime, timedelta

from pymongo import AsyncMongoClient

from jobqueue import Queue
from tests.support.fail_points import fail_point
from tests.support.waiting import until
from tests.worker.helpers import add, nothing, prints, reaches, start_worker

INTERNAL_ERROR = 1


async def test_a_killed_reviewers_own_job_runs_again_within_twenty_seconds(q, spawn):
    async def elected():
        return [worker.pid for worker in await q.workers() if worker.reviewer]

    doomed = await start_worker(spawn, q)
    assert await until(elected) == [doomed.pid]
    job = await add(q, name="hold")
    await prints(doomed, f"started {job.id}")
    async with q.worker(lambda job: job.get("starts")):
        doomed.kill_group()
        killed = datetime.now(UTC)
        done = await q.wait_job(job, timeout=60)
    assert (done.result, done.retry_count) == ([doomed.pid], 1)
    assert done.date_started - killed < timedelta(seconds=20)


async def test_a_handler_that_blocks_the_loop_for_three_leases_keeps_its_job(q, spawn):
    job = await add(q, name="block", data=6)
    blocked = await start_worker(spawn, q, lease=2, master=False)
    await prints(blocked, f"started {job.id}")
    async with q.worker(nothing, master_interval=0.1):
        done = await q.wait_job(job, timeout=30)
    assert (done.result, done.process_count) == (blocked.pid, 1)


async def test_a_handler_that_blocks_the_loop_past_its_timeout_loses_its_job(q, spawn):
    job = await add(q, name="block", data=3600, timeout=1)
    blocked = await start_worker(spawn, q, lease=1, master=False)
    await prints(blocked, f"started {job.id}")
    async with q.worker(lambda job: "rescued", master_interval=0.2):
        done = await q.wait_job(job, timeout=40)
    assert (done.result, done.retry_count) == ("rescued", 1)


async def test_a_job_that_finished_is_not_run_again_because_its_neighbour_blocks_the_loop(q, spawn):
    source = """
        import sys, time
        from jobqueue import SyncQueue

        async def handler(job):
            print("started", job.id)
            time.sleep(job.data)
            return "first"

        SyncQueue(sys.argv[1]).process(handler, concurrency=2, lease=1, master=False)
    """
    quick, blocking = await add(q, data=0, timeout=1), await add(q, data=12)
    await prints(spawn.code(source, q.name), f"started {blocking.id}")
    async with q.worker(nothing, master_interval=0.2):
        assert [(await q.wait_job(job, timeout=40)).result for job in (quick, blocking)] == ["first", "first"]


async def test_every_loop_logs_backs_off_and_resumes(q, server, caplog):
    finish, errors = asyncio.Event(), []

    async def handler(job):
        await finish.wait()

    async def refused(*activities):
        for activity in activities:
            await until(lambda: f"{activity} failed" in caplog.text, 20)  # noqa: B023

    commands = ["find", "aggregate", "getMore", "update", "findAndModify"]
    async with AsyncMongoClient(server.url, appName=q.name) as client, Queue(q.name, client=client) as own:
        own.on("error", errors.append)
        async with own.worker(handler, concurrency=2, poll_interval=0.2, master_interval=0.2) as worker:
            running = await reaches(q, await add(q), "active")
            with fail_point(server, failCommands=commands, errorCode=INTERNAL_ERROR, appName=q.name) as point:
                await refused("claiming jobs", "renewing leases", "rescuing stalled jobs", "repairing")
                await refused("removing expired jobs", "electing the reviewer")
                finish.set()
                await refused("storing outcomes", "the heartbeat")
                queued = await add(q)
                before = point.hits()
                await asyncio.sleep(1)
                assert point.hits() - before < 100
            for job in (running, queued):
                assert (await q.wait_job(job, timeout=30)).process_count == 1
            assert worker.problems() == []
    assert isinstance(errors[0].data, Exception)
