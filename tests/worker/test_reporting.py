"""Progress, log and state."""

import asyncio
import math

import bson
import pytest
from pymongo import AsyncMongoClient

from jobqueue import InvalidJob, JobQueueError, JobStopped, Queue
from tests.support.waiting import until
from tests.worker.helpers import Commands, add, collection, forever, run


async def test_reports_are_visible_while_the_job_runs(q):
    reported = asyncio.Event()

    async def handler(job):
        await job.update_progress(37.5)
        await job.add_log("$halfway", {"rows": 3})
        await job.set("a.b", {"$gt": b"\0"})
        reported.set()
        await forever(job)

    job = await add(q)
    async with q.worker(handler, grace=0):
        await until(reported.is_set)
        job = await q.get_job(job.id)
    assert (job.status, job.progress, job.state) == ("active", 37.5, {"a.b": {"$gt": b"\0"}})
    assert [(entry.message, entry.data) for entry in job.log] == [("$halfway", {"rows": 3})]


async def test_a_thread_reports_with_blocking_calls_and_state_survives_retries(q):
    def handler(job):
        seen = job.progress
        job.set("runs", job.get("runs", 0) + 1)
        job.update_progress(10)
        job.add_log("ran")
        job.touch()
        if job.get("runs") < 3:
            raise OSError
        return seen

    job = await run(q, handler, retry_delay=0)
    assert (job.status, job.state, job.result) == ("completed", {"runs": 3}, 0)
    assert [entry.type for entry in job.log] == ["log", "failed", "log", "failed", "log"]


async def test_reports_made_at_once_all_land(q):
    async def handler(job):
        await asyncio.gather(*(job.set(f"key{number}", number) for number in range(20)))

    assert (await run(q, handler)).state == {f"key{number}": number for number in range(20)}


async def test_the_log_keeps_its_last_hundred_entries_and_cuts_long_ones(q):
    async def handler(job):
        for number in range(110):
            await job.add_log(str(number))
        await job.add_log("x" * 1_000_000, {"blob": "y" * 1_000_000})

    *entries, last = (await run(q, handler)).log
    assert [entry.message for entry in entries] == [str(number) for number in range(11, 110)]
    assert len(last.message) + len(str(last.data)) < 100_000


async def test_bad_reports_are_refused_and_change_nothing(q):
    async def handler(job):
        await job.set("half", b"x" * 600_000)
        bad = [job.update_progress(each) for each in (-1, 101, math.nan, "50", None)]
        bad += [job.set("other half", b"x" * 600_000), job.set("key", object()), job.set(1, 1), job.set("k" * 513, 1)]
        return [type(each).__name__ for each in await asyncio.gather(*bad, return_exceptions=True)]

    job = await run(q, handler)
    assert job.result == [InvalidJob.__name__] * 9
    assert list(job.state) == ["half"]


async def test_only_a_running_handler_can_report(q):
    kept = []
    job = await run(q, kept.append)
    with pytest.raises(JobStopped):
        await asyncio.to_thread(kept[0].set, "late", 1)
    with pytest.raises(JobQueueError, match="handler"):
        await job.update_progress(5)
    assert (await q.get_job(job.id)).state == {}


async def test_a_job_that_repeats_and_reports_500_times_stops_growing(q, server):
    sizes = {}
    with server.client() as client:

        async def handler(job):
            runs = job.get("runs", 0) + 1
            await job.set("runs", runs)
            await job.add_log("again")
            await job.update_progress(50)
            if runs in (150, 500):
                sizes[runs] = len(bson.encode(collection(client, q).find_one()))

        job = await run(q, handler, repeat=499, repeat_delay=0)
    assert (job.status, job.state) == ("completed", {"runs": 500})
    assert sizes[500] < sizes[150] + 100


@pytest.mark.parametrize("report", ["state", "progress"])
async def test_a_report_that_arrives_again_after_a_later_one_changes_nothing(q, server, report):
    commands = Commands()

    async def handler(job):
        for value in (1, 2):
            await (job.set("step", value) if report == "state" else job.update_progress(value))
        first = next(each for each in commands.named("update") if "beat" in str(each))
        await client.jobqueue.command("update", first["update"], updates=first["updates"])
        stored = await q.get_job(job)
        return stored.state["step"] if report == "state" else stored.progress

    async with AsyncMongoClient(server.url, event_listeners=[commands]) as client, Queue(q.name, client=client) as own:
        assert (await run(own, handler)).result == 2
