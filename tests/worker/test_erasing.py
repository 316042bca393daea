"""What stays in the database of a job that users no longer see."""

import bson
import pytest

from tests.worker.helpers import add, forever, nothing, reaches, run

SECRET = "4111-1111"


async def spill(job):
    await job.set("card", SECRET)
    await job.add_log(SECRET)
    if job.name == "fails":
        raise ValueError(job.data)
    return "receipt"


def holds_secret(documents):
    return any(SECRET.encode() in bson.encode(doc) for doc in documents.find())


@pytest.mark.parametrize("options", [{"retry_max": 0}, {"backoff": "fixed"}], ids=["terminated", "failed"])
async def test_removal_erases_data_state_log_and_error_at_once(q, documents, options):
    job = await run(q, spill, name="fails", data=SECRET, **options)
    await add(q, depends_on=[job], on_parent_failure="run", delay="1h")
    assert holds_secret(documents)
    assert await q.remove_job(job) == 1
    assert not holds_secret(documents)


async def test_removal_erases_a_running_job_too(q, documents):
    async def handler(job):
        await spill(job)
        await forever(job)

    job = await add(q, data=SECRET)
    async with q.worker(handler):
        await reaches(q, job, "active")
        await q.remove_job(job)
        assert not holds_secret(documents)
    assert not holds_secret(documents)


@pytest.mark.parametrize("retention", [0, 0.01])
async def test_past_its_retention_a_parent_keeps_only_its_outcome(q, documents, retention):
    parent = await add(q, data=SECRET, retention=retention)
    child = await add(q, depends_on=[parent], delay="1h")
    await q.process(spill, until_idle=True, master=False)
    while retention and await q.get_job(parent):
        await q.review()
    assert not holds_secret(documents)
    assert [(each.status, each.result) for each in await child.parents()] == [("completed", "receipt")]


async def test_without_retention_or_a_hook_a_cancelled_job_loses_its_data(q, documents):
    await q.cancel_job(await add(q, data=SECRET, retention=0))
    assert not holds_secret(documents)


async def test_removal_reaches_a_job_that_retention_has_hidden(q, documents):
    job = await add(q, name="fails", data=SECRET, retention=0, retry_max=0)
    await q.process(spill, until_idle=True)
    assert holds_secret(documents)  # Its error, for a waiter.
    await q.remove_job(job)
    assert not holds_secret(documents)


async def test_removal_frees_the_key_of_a_job_without_retention(q):
    key = {"unique": "k", "unique_for": "1d", "retention": 0}
    first = await add(q, **key)
    await q.process(nothing, until_idle=True)
    assert (await add(q, **key)).id == first.id
    assert [await q.remove_job(first), await q.remove_job(first)] == [1, 0]
    assert (await add(q, **key)).id != first.id


async def test_a_parent_outlasts_the_open_transaction_that_adds_its_child(q, server, documents):
    parent = await add(q, retention=0)
    with server.client() as client, client.start_session() as session:
        session.start_transaction()
        child = await q.add_job(q.create_job(depends_on=[parent]), session=session)
        await q.process(spill, until_idle=True)
        documents.update_one({"_id": parent.id}, {"$set": {"at": 1.0}})  # The two minutes for waiters are over.
        await q.review()
        session.commit_transaction()
    await q.process(lambda job: job.parents()[0].result, until_idle=True)
    assert (await q.get_job(child)).result == "receipt"
