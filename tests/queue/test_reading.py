"""Finding, counting and waiting."""

import asyncio
from datetime import UTC, datetime

import pytest

from jobqueue import InvalidJob, JobNotFound
from tests.worker.helpers import add, add_many, elsewhere, forever, nothing, reaches, run

pytestmark = pytest.mark.usefixtures("persistent")
STORED_ONLY = pytest.mark.parametrize("persistent", [True], ids=["stored"])  # These involve other processes.


@pytest.fixture
async def stocked(q, persistent):
    """Jobs by label, oldest first."""

    def handler(job):
        if job.name == "mail":
            raise ConnectionError("host a.b (down)")

    jobs = {
        "done": await run(
            q, handler, name="sms", tags=["eu"], data={"user": {"id": 1}, "ids": [1, 2], "at": [{"x": 1}]}
        ),
        "failed": await run(q, handler, name="mail", tags=["eu", "vip"], backoff="fixed", data={"user": {"id": 2}}),
        "dead": await run(q, handler, name="mail", tags=["us"], retry_max=0, data={"user": None}),
        "waiting": await add(q, group="g" if persistent else None, data={"user": {"$ne": None}}),
        "cancelled": await add(q, name="$name"),
    }
    await q.cancel_job(jobs["cancelled"])
    return jobs


@pytest.mark.core
async def test_every_filter_selects_the_same_jobs_in_every_call(q, stocked, persistent):
    failed, dead = stocked["failed"], stocked["dead"]
    between = failed.date_failed + (dead.date_created - failed.date_failed) / 2
    for filter, labels in [
        ({}, "done failed dead waiting cancelled"),
        ({"status": "waiting"}, "waiting"),
        ({"status": ["completed", "failed"]}, "done failed"),
        ({"name": "mail"}, "failed dead"),
        ({"name": "mail", "status": "terminated"}, "dead"),
        ({"name": "$name"}, "cancelled"),
        ({"group": "g"}, "waiting" * persistent),
        ({"tags": "eu"}, "done failed"),
        ({"tags": ["eu", "vip"]}, "failed"),
        ({"any_tags": ["us", "vip"]}, "failed dead"),
        ({"error": "Connection"}, "failed dead"),
        ({"error": "a.b (down"}, "failed dead"),
        ({"error": ".*"}, ""),
        ({"created_before": between}, "done failed"),
        ({"created_after": between.isoformat()}, "dead waiting cancelled"),
        ({"failed_before": between}, "failed"),
        ({"failed_after": between}, "dead"),
        ({"data": {"user.id": 2}}, "failed"),
        ({"data": {"user": None}}, "dead"),
        ({"data": {"user": {"$ne": None}}}, "waiting"),
        ({"data": {"user.id": {"$gt": 0}}}, ""),
        ({"data": {"ids": [1, 2], "ids.1": 2}}, "done"),
        ({"data": {"ids": 1}}, ""),
        ({"data": {"ids.-1": 2}}, ""),
        ({"data": {"at.x": 1}}, "done"),
        ({"data": {"user.id": True}}, ""),
        ({"data": {"user": {"id": True}}}, ""),
    ]:
        newest_first = [stocked[label].id for label in reversed(labels.split())]
        assert [job.id for job in await q.find_jobs(**filter)] == newest_first, filter
        assert [job.id async for job in q.iter_jobs(**filter)] == newest_first, filter
        assert await q.count_jobs(**filter) == len(newest_first), filter
        assert sum((await q.count_by("name", **filter)).values()) == len(newest_first), filter


async def test_summary_and_count_by(q, stocked, persistent):
    each = dict.fromkeys(("waiting", "failed", "completed", "terminated", "cancelled"), 1)
    assert await q.summary() == {**each, "active": 0, "total": 5}
    assert await q.count_by("status") == each
    assert await q.count_by("name") == {"mail": 2, "sms": 1, "$name": 1, None: 1}
    assert await q.count_by("group", status="waiting") == {"g" if persistent else None: 1}
    assert await q.count_by("error", name="mail") == {"ConnectionError": 2}
    with pytest.raises(InvalidJob, match="field"):
        await q.count_by("data")


async def test_pages_neither_skip_nor_repeat_while_jobs_come_and_go(q):
    await add_many(q, 250)
    first = await q.find_jobs()
    await add(q, data="newer")
    await q.remove_job(first[-1])
    second = await q.find_jobs(120, after=first[-1])
    third = await q.find_jobs(after=second[-1].id)
    assert [job.data for job in first + second + third] == list(range(250))[::-1]
    assert await q.find_jobs(after=third[-1]) == []


async def test_iter_jobs_streams_all_while_they_are_changed(q):
    jobs = await add_many(q, 230)
    seen = []
    async for job in q.iter_jobs(status="waiting"):
        seen.append(job)
        if len(seen) % 50 == 0:
            await q.cancel_job(seen)
    assert [job.id for job in seen] == [job.id for job in reversed(jobs)]


async def test_bad_arguments_are_refused(q):
    for call in (q.find_jobs(0), q.find_jobs(status="done"), q.get_job({"$ne": ""}), q.wait_job("a", timeout=-1)):
        with pytest.raises(InvalidJob):
            await call


@STORED_ONLY
async def test_blocked_by_says_why_a_job_waits(q):
    async def why(job):
        return (await q.get_job(job.id)).blocked_by

    assert "until 2100-01-01" in await why(await add(q, run_at=datetime(2100, 1, 1, tzinfo=UTC)))
    running, behind = await add_many(q, 2, name="mail")
    assert "no running worker" in await why(behind)
    async with q.worker(forever, grace=0):
        assert (await reaches(q, running, "active")).blocked_by is None
        assert "free worker" in await why(behind)
        await q.pause("mail")
        assert "paused" in await why(behind)


async def test_wait_job_times_out_and_leaves_the_job_be(q):
    job = await add(q)
    for timeout in (0, "0.1s"):
        with pytest.raises(TimeoutError, match=job.id):
            await q.wait_job(job, timeout=timeout)
    await q.process(nothing, until_idle=True)
    assert (await q.wait_job(job.id, timeout=0)).status == "completed"


async def test_wait_job_refuses_an_unknown_or_unsaved_job(q):
    for job in ("unknown", q.create_job()):
        with pytest.raises(JobNotFound):
            await q.wait_job(job)


async def test_many_waiters_each_get_their_own_job(q):
    jobs = await add_many(q, 200)
    async with q.worker(lambda job: job.data, concurrency=20):
        done = await asyncio.gather(*(q.wait_job(job, timeout=30) for job in jobs * 2))
    assert [job.result for job in done] == list(range(200)) * 2


@pytest.mark.core
@pytest.mark.parametrize("call", ["q.remove_job(status='waiting')", "q.drop()"])
@STORED_ONLY
async def test_a_waiter_learns_that_another_process_deleted_its_job(q, spawn, call):
    waiter = asyncio.create_task(q.wait_job(await add(q)))
    await elsewhere(spawn, q, call)
    with pytest.raises(JobNotFound):
        await asyncio.wait_for(waiter, 5)
