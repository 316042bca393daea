"""Job documents that someone edited into nonsense."""

import asyncio
import json
import math
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from bson import Decimal128, MaxKey, ObjectId, Regex

from tests.faults.helpers import Calls, add, assert_ran_once
from tests.support.waiting import until

MISSING = object()
NOW = datetime.now(UTC)

NONSENSE = {
    "status": ["banana", 7, None, ["waiting"], MISSING],
    "gate": ["banana", 7, None, MISSING],
    "priority": ["high", None, math.nan, -math.inf, Decimal128("1.5"), {}, [1, 2], MaxKey(), MISSING],
    "seq": ["first", 1, None, MISSING],
    "lane": [7, None, {}, MISSING],
    "at": ["soon", NOW, math.nan, None, MISSING],
    "due": ["soon", NOW, math.nan, -1e300, MISSING],
    "created": [NOW, 1e300, MISSING],
    "finished": ["never", math.inf],
    "name": [7, {"a": 1}, ["a", "b"]],
    "group": [7, {"a": 1}, None],
    "timeout": ["long", -1, math.nan],
    "retry_max": ["many", None],
    "retention": ["long", math.inf],
    "process_count": ["x", 2**63 - 1],
    "backoff": ["banana", 7],
    "repeat": ["yes"],
    "tags": ["tag", [7, {}]],
    "requires": ["gpu", [7], [["gpu", "soon"]]],
    "parents": ["x", [], [7, {}], [["a"]]],
    "awaits": [{}, [1]],
    "log": ["text", [7], [{}], [{"date": "x", "type": 1, "message": None}]],
    "error": ["text", {"type": 7, "message": {}}],
    "state": ["text", [1]],
    "data": [Regex("("), MaxKey(), {"$ref": "a", "$id": 1}],
    "rev": [7, {"$gt": 1}, Regex("x"), math.nan],
    "token": [7],
    "todo": ["yes"],
    "solo": [{}],
    "key_until": ["soon"],
    "persistent": [False, "no"],
    "trace": ["text"],
}
EDITS = [(field, value) for field, values in NONSENSE.items() for value in values]


def label(edit):
    field, value = edit
    return f"{field} missing" if value is MISSING else f"{field}={'a date' if value is NOW else repr(value)}"


def damage(documents, jobs):
    """Give each job one of the edits. Returns the edits by id."""
    for job, (field, value) in zip(jobs, EDITS, strict=True):
        documents.update_one({"_id": job.id}, {"$unset": {field: 1}} if value is MISSING else {"$set": {field: value}})
    return {job.id: label(edit) for job, edit in zip(jobs, EDITS, strict=True)}


async def one_each(q, options):
    """A job for each edit, with the options that its number gives."""
    return await q.add_jobs([q.create_job(**options(str(number))) for number in range(len(EDITS))])


async def assert_can_be_shown(q, edits):
    failures = {}
    for job_id, edit in edits.items():
        try:
            if job := await q.get_job(job_id):
                json.dumps([job.to_dict(), repr(job)])
        except Exception as error:
            failures[edit] = repr(error)
    assert not failures, "\n".join(map(str, failures.items()))
    assert await q.find_jobs(limit=1000)
    for field in ("name", "status", "group", "error"):
        json.dumps(await q.count_by(field))
    await q.lanes()


async def assert_none_is_stuck(q, edits, others):
    """Each damaged job is set aside with a reason, or runs where its damage is harmless. Every other job runs."""
    stuck = {"the review": "never ended"}

    async def settled():
        await q.review()
        jobs = {job.id: job for job in await q.find_jobs(limit=1000)}
        stuck.clear()
        for job_id, edit in edits.items():
            job = jobs.get(job_id)
            if job is None:
                stuck[edit] = "is not listed"
            elif job.status != "completed" and not (job.status == "terminated" and job.error):
                stuck[edit] = f"is {job.status}"
        for job_id, edit in others.items():
            if job_id not in jobs or jobs[job_id].status != "completed":
                stuck[f"behind {edit}"] = "did not run"
        return not stuck

    with suppress(TimeoutError):
        await asyncio.wait_for(until(settled, math.inf, every=0.5), 20)
    if stuck:
        pytest.fail("; ".join(f"{edit} {how}" for edit, how in stuck.items()))


# For each gate: the options of a job that holds the damaged one there, and the damaged one's.
GATES = {
    "ready": (None, lambda key, blocker: {}),
    "ready, holding a group": (None, lambda key, blocker: {"group": key}),
    "time": (None, lambda key, blocker: {"delay": 2, "group": key}),
    "line": (lambda key: {"group": key}, lambda key, blocker: {"group": key}),
    "key": (lambda key: {"single_instance": key}, lambda key, blocker: {"single_instance": key}),
    "parents": (lambda key: {}, lambda key, blocker: {"depends_on": [blocker]}),
}


@pytest.mark.parametrize("gate", GATES)
async def test_a_damaged_waiting_job_is_set_aside_and_stops_no_other(q, documents, gate):
    (blocking, options), calls = GATES[gate], Calls()
    blockers = await one_each(q, lambda key: {"name": "blocker", "data": "hold", **(blocking(key) if blocking else {})})
    async with q.worker(calls.handler, names=["blocker"], concurrency=len(EDITS), master=False, grace=0):
        await until(lambda: len(calls) == len(EDITS), 20)
        jobs = await one_each(q, lambda key: options(key, blockers[int(key)]))
        behind = await one_each(q, lambda key: {"group": key, "delay": 2 * (gate == "time")})
        edits = damage(documents, jobs)
        calls.release.set()
        async with q.worker(calls.handler, concurrency=10, poll_interval=0.5, grace=0):
            await assert_none_is_stuck(q, edits, dict(zip((job.id for job in behind), edits.values(), strict=True)))
    await assert_can_be_shown(q, edits)


@pytest.mark.parametrize("worker", ["lives", "dies"])
async def test_a_damaged_running_job_is_set_aside_and_frees_its_group(q, documents, spawn, worker):
    jobs = await one_each(q, lambda key: {"group": key, "retry_delay": 0})
    behind = await one_each(q, lambda key: {"group": key})
    process = spawn.code(
        """
        import asyncio, os, sys
        from jobqueue import Queue

        async def handler(job):
            while not os.path.exists("go"):
                await asyncio.sleep(0.2)

        asyncio.run(Queue(sys.argv[1]).process(handler, concurrency=500, lease=2, master=False))
        """,
        q.name,
    )

    async def all_run():
        return await q.count_jobs(status="active") == len(jobs)

    await until(all_run, 30)
    if worker == "dies":
        process.kill_group()
    edits = damage(documents, jobs)
    process.log.with_name("go").touch()
    async with q.worker(Calls().handler, concurrency=10, poll_interval=0.5, grace=0):
        await assert_none_is_stuck(q, edits, dict(zip((job.id for job in behind), edits.values(), strict=True)))
    await assert_can_be_shown(q, edits)


@pytest.mark.parametrize("status", ["completed", "terminated"])
async def test_a_damaged_finished_job_stops_no_hook_and_no_expiry(q, documents, status):
    calls, hooked = Calls(), set()
    await q.process(calls.handler, on_cancel=print, until_idle=True)
    jobs = await one_each(q, lambda key: {"retention": 3})
    [sound] = await add(q, retention=3)
    if status == "completed":
        await q.process(calls.handler, concurrency=50, until_idle=True)
    else:
        await q.terminate_job([*jobs, sound])
    damage(documents, jobs)

    async def expired():
        await q.review()
        return await q.get_job(sound) is None

    async with q.worker(calls.handler, concurrency=10, on_cancel=lambda job: hooked.add(job.id), grace=0):
        await assert_ran_once(q, await add(q), calls, 15)
        await asyncio.wait_for(until(expired, math.inf, every=0.5), 20)
    assert (sound.id in hooked) == (status == "terminated")


async def test_damaged_jobs_can_be_shown_and_removed_before_any_worker_meets_them(q, documents):
    edits = damage(documents, await one_each(q, lambda key: {}))
    await assert_can_be_shown(q, edits)

    await q.remove_job(list(edits))
    assert [edit for job_id, edit in edits.items() if await q.get_job(job_id)] == []


@pytest.mark.core
async def test_a_job_that_was_set_aside_says_why_and_can_be_reanimated(q, documents):
    calls = Calls()
    [job] = await add(q, data={"kept": True})
    documents.update_one({"_id": job.id}, {"$set": {"priority": "urgent"}})
    async with q.worker(calls.handler):
        aside = await q.wait_job(job, 10)
        assert (aside.status, aside.error.type, aside.data) == ("terminated", "DamagedJob", {"kept": True})
        assert "priority is 'urgent'" in aside.error.message
        await q.reanimate_job(job)
        await assert_ran_once(q, [job], calls)


@pytest.mark.parametrize("job_id", [ObjectId(), 7, {"a": 1}], ids=["ObjectId", "number", "document"])
async def test_a_job_that_was_copied_under_a_strange_id_stops_no_other(q, documents, job_id):
    calls = Calls()
    jobs = await add(q)
    documents.insert_many([{**documents.find_one(), "_id": job_id}, {"note": "not a job at all"}])
    jobs += await add(q, 3)
    async with q.worker(calls.handler, grace=0):
        await assert_ran_once(q, jobs, calls, 10)
    assert {job.id for job in await q.find_jobs()} >= {job.id for job in jobs}
