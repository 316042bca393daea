"""Adds and outcomes that share a write."""

import asyncio

import pytest
from pymongo import AsyncMongoClient

from jobqueue import DatabaseRefused, Job
from tests.faults.helpers import Calls, assert_ran_once
from tests.support.servers import SingleNode
from tests.worker.helpers import add_many, counts


@pytest.fixture(scope="module")
def shallow(mongodb):
    """Refuses to store a document of more than 30 levels, and to read a command of more than 50."""
    with SingleNode(mongodb) as server:
        server.nodes[0].options += ["--setParameter", "maxBSONDepth=50"]
        server.restart()
        yield server


@pytest.mark.parametrize("depth", [40, 60])
@pytest.mark.parametrize("option", ["group", "unique"])
async def test_a_job_that_the_server_refuses_fails_no_other_caller(shallow, connect, depth, option):
    q, calls, deep = connect(shallow.url), Calls(), "bottom"
    for _ in range(depth):
        deep = [deep]
    adds = [q.add_job(q.create_job(data=deep if n == 7 else n, **{option: str(n)})) for n in range(20)]
    jobs = await asyncio.gather(*adds, return_exceptions=True)
    assert isinstance(jobs.pop(7), DatabaseRefused)
    assert [job.data if isinstance(job, Job) else job for job in jobs] == [n for n in range(20) if n != 7]
    async with q.worker(calls.handler, concurrency=20):
        await assert_ran_once(q, jobs, calls)
    assert await q.count_jobs() == 19


def with_long_keys(q, count):
    return [q.create_job(unique=f"{n:05}" + "€" * 500) for n in range(count)]


@pytest.mark.slow
async def test_thousands_of_long_keys_added_again_give_their_holders(q, url, topology):
    holders = [job.id for job in await q.add_jobs(with_long_keys(q, 12_000))]
    assert [job.id for job in await q.add_jobs(with_long_keys(q, 10_000))] == holders[:10_000]
    if topology != "standalone":
        async with AsyncMongoClient(url) as client, client.start_session() as session:
            again = await session.with_transaction(lambda _: q.add_jobs(with_long_keys(q, 12_000), session=session))
        assert [job.id for job in again] == holders
    assert await q.count_jobs() == len(holders)


@pytest.mark.parametrize("depth", [40, 60], ids=["too deep to store", "too deep to read"])
async def test_an_outcome_that_the_server_refuses_fails_only_its_job(shallow, connect, depth):
    async def handler(job):
        result = job.data
        for _ in range(depth if job.data == 7 else 0):
            result = [result]
        return result

    q = connect(shallow.url)
    jobs = await add_many(q, 50)
    async with q.worker(handler, concurrency=50):
        await counts(q, 49, status="completed")
        refused = await q.wait_job(jobs[7], 20)
    assert (refused.status, refused.error.type, refused.process_count) == ("terminated", "InvalidJob", 1)
    assert "cannot be stored" in refused.error.message
