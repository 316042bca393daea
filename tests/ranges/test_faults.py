"""A lease, or the reply to it, is lost or held up."""

import asyncio
import time

import pytest
from pymongo import AsyncMongoClient

from jobqueue import Queue
from tests.faults.helpers import NO_POLLING, Calls, assert_ran_once
from tests.ranges.sizes import SLOTS
from tests.support.waiting import until
from tests.worker.helpers import add_many

STEPS = {
    "listing": lambda command: "'size'" in str(command.get("updates")),
    "lease": lambda command: "range.id" in command.get("query", ()),
    "reading the jobs": lambda command: "find" in command and "$in" in command["filter"].get("_id", ()),
    "outcomes": lambda command: "completed:done" in str(command.get("updates")),
    "listing more": lambda command: "$concat" in str(command.get("updates")),
}


@pytest.mark.parametrize("how", ["closed", "silent", "retried by the application's client"])
@pytest.mark.parametrize("step", STEPS)
async def test_a_lost_reply_costs_no_attempt(proxy, connect, q, step, how):
    calls, jobs = Calls(), await add_many(q, 2100 if step == "listing more" else 300)
    drop = proxy.drop_reply(STEPS[step], silent=how == "silent")
    async with (
        AsyncMongoClient(proxy.url) as client,
        Queue(q.name, client=client) if "retried" in how else connect(proxy.url, timeoutMS=1500) as queue,
        queue.worker(calls.handler, concurrency=SLOTS, **NO_POLLING),
    ):
        await assert_ran_once(q, jobs, calls)
    assert drop.dropped


async def test_a_lease_whose_reply_is_awaited_for_several_leases_does_not_stall(proxy, connect, q, jobs):
    calls = Calls()
    drop = proxy.drop_reply(STEPS["lease"], silent=True)
    async with connect(proxy.url, timeoutMS=7000).worker(calls.handler, concurrency=SLOTS, lease=2, master=False):
        await until(lambda: drop.dropped)
        async with q.worker(calls.handler, master_interval=0.1):
            await assert_ran_once(q, jobs, calls)


async def test_a_request_for_a_lease_that_arrives_after_its_worker_gave_up_takes_nothing(proxy, connect, q, documents):
    calls, jobs = Calls(), await add_many(q, 2000)

    async def handler(job):
        await calls.handler(job)
        await asyncio.sleep(0.02)

    # This one is lost on its way back, and the same request is then delivered again, as a slow network could.
    drop = proxy.drop_reply(STEPS["lease"])
    async with connect(proxy.url).worker(handler, concurrency=SLOTS, lease=2, master_interval=0.1):
        await until(lambda: len(calls) > 3 * SLOTS)
        late = {name: drop.command[name] for name in ("findAndModify", "query", "update")}
        assert documents.database.command(late)["value"] is None
        await assert_ran_once(q, jobs, calls)


async def test_a_handler_that_blocks_the_loop_keeps_the_whole_lease(q, jobs, spawn):
    calls = Calls()

    async def handler(job):
        await calls.handler(job)
        if job.data == SLOTS + 1:
            time.sleep(6)

    async with q.worker(handler, concurrency=SLOTS, lease=1.5, master_interval=0.1):
        await assert_ran_once(q, jobs, calls)


async def test_a_damaged_job_in_a_range_holds_up_no_other(q, jobs, documents):
    calls, damaged = Calls(), jobs.pop(SLOTS + 5)
    documents.update_one({"_id": damaged.id}, {"$set": {"retry_max": "many"}})
    async with q.worker(calls.handler, concurrency=SLOTS):
        await assert_ran_once(q, jobs, calls)
    assert ((await q.get_job(damaged)).error.type, calls[damaged.id]) == ("DamagedJob", 0)


async def test_a_worker_carries_on_when_its_range_is_dropped(q, url, connect):
    calls = Calls()
    await add_many(q, 20_000)
    async with connect(url).worker(calls.handler, concurrency=SLOTS):
        await until(lambda: calls, every=0.001)
        await q.drop()
        await assert_ran_once(q, await add_many(q, 500), calls)
