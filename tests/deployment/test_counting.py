"""Counts and lists while jobs change state."""

import asyncio
from contextlib import ExitStack

import pytest

from jobqueue import Reschedule
from tests.faults.helpers import add

UNFINISHED = ["waiting", "active", "failed"]
JOBS = 12


@pytest.fixture(params=["small queue", "large queue"])
def any_size(request, monkeypatch):
    if request.param == "large queue":
        monkeypatch.setattr("jobqueue.store.counts.SMALL", 1)


@pytest.mark.core
async def test_a_job_that_never_finishes_is_always_counted_once(q, connect, url, any_size):
    attempts = 0

    async def never_finish(job):
        nonlocal attempts
        attempts += 1
        raise Reschedule(0.005) if attempts % 2 else ValueError()

    async def counts():
        summary = await q.summary()
        return {
            "count": await q.count_jobs(status=UNFINISHED),
            "count by name": await q.count_jobs(status=UNFINISHED, name="n"),
            "summary": sum(summary[status] for status in UNFINISHED),
            "count_by": sum((await q.count_by("status", status=UNFINISHED)).values()),
            "list": len({job.id for job in await q.find_jobs(status=UNFINISHED)}),
        }

    await add(q, JOBS, name="n", retry_max=10**6, retry_delay=0)
    async with connect(url).worker(never_finish, concurrency=4):
        rounds = 0
        while rounds < 10 or attempts < 100:
            for found in await asyncio.gather(counts(), counts(), counts()):
                assert found == dict.fromkeys(found, JOBS)
            rounds += 1


@pytest.mark.core
@pytest.mark.parametrize("gate", ["run", "hook"])
async def test_a_job_under_a_lease_counts_by_its_status(q, documents, any_size, gate):
    statuses = [*UNFINISHED, "completed", "terminated", "cancelled"]
    await add(q, 2)
    for status, job in zip(statuses, await add(q, len(statuses)), strict=True):
        documents.update_one({"_id": job.id}, {"$set": {"status": status, "gate": gate, "token": "t:1", "at": 4e9}})
    expected = {**dict.fromkeys(statuses, 1), "waiting": 3}
    assert await q.summary() == {**expected, "total": 8}
    assert {status: await q.count_jobs(status=status) for status in statuses} == expected
    assert {status: len(await q.find_jobs(status=status)) for status in statuses} == expected


@pytest.mark.slow
async def test_counts_answer_while_no_majority_can_be_had(new_server, connect):
    server = new_server("replica3")
    q = connect(server.url, timeoutMS=5000)
    await add(q, 3)
    with ExitStack() as stack:
        for node in server.secondaries():
            client = stack.enter_context(node.client())
            client.admin.command("configureFailPoint", "stopReplProducer", mode="alwaysOn")
        with server.client(w=1) as client:
            for number in range(3):  # The first may still reach the secondaries.
                client.shop.orders.insert_one({"_id": number})
        assert await q.count_jobs(status="waiting") == len(await q.find_jobs(status="waiting")) == 3
