"""Indexes that a copy left out, that an operator hid or dropped, or that take long to build."""

import asyncio
import json

import pytest

from jobqueue import InvalidConfig
from tests.faults.helpers import Calls, add, assert_ran_once
from tests.support.fail_points import fail_point
from tests.support.waiting import until
from tests.worker.helpers import collection, nothing


async def has_every_index(q):
    info = await q.server_info()
    return not (info.missing_indexes or info.building_indexes)


async def doctor_on_indexes(spawn, q, url, code):
    doctor = spawn("jobqueue", "doctor", "-q", q.name, "--json", env={"JOBQUEUE_URL": url})
    output = await asyncio.to_thread(doctor.finish, code=code)
    findings, _ = json.JSONDecoder().raw_decode(output, output.index("["))
    return [finding["detail"] for finding in findings if finding["check"] == "indexes"]


@pytest.mark.core
@pytest.mark.parametrize("option", ["unique", "single_instance"])
@pytest.mark.parametrize("producer", ["new", "running"])
async def test_a_key_holds_in_a_copy_without_indexes(q, documents, connect, url, option, producer):
    [first] = await add(q, **{option: "k"})
    documents.drop_indexes()
    [second] = await add(q if producer == "running" else connect(url), **{option: "k"})
    assert (second.id, await q.count_jobs()) == (first.id, 1)
    await until(lambda: has_every_index(q))


async def test_the_reviewer_rebuilds_an_index_that_no_query_names(q, documents, connect, url):
    await add(q)
    documents.drop_index("seats")
    await connect(url).review()
    await until(lambda: has_every_index(q))


async def test_an_index_that_only_has_a_locks_name_is_refused(q, documents):
    await add(q, unique="k")
    documents.drop_index("key")
    documents.create_index("key", name="key")
    with pytest.raises(InvalidConfig, match="in place of 'key'"):
        await q.process(nothing, until_idle=True)
    assert (await q.server_info()).missing_indexes == ["key"]


async def test_the_queue_works_with_hidden_indexes_and_doctor_names_them(q, documents, connect, url, spawn):
    await add(q, delay="1d")
    hidden = [name for name in documents.index_information() if name != "_id_"]
    for name in hidden:
        documents.database.command("collMod", documents.name, index={"name": name, "hidden": True})
    q, calls = connect(url), Calls()
    async with q.worker(calls.handler, concurrency=3):
        jobs = await add(q, 2, group="g", tags=["t"]) + await add(q, unique="u", delay=0.1)
        jobs += await add(q, single_instance="s") + await add(q, depends_on=jobs)
        await assert_ran_once(q, jobs, calls)
    assert len(await q.find_jobs(tags=["t"])) == await q.count_jobs(group="g") == 2
    assert len({job.id for job in await add(q, unique="k") + await add(q, unique="k")}) == 1
    [detail] = await doctor_on_indexes(spawn, q, url, code=1)
    assert set(detail.removeprefix("hidden: ").split(", ")) == set(hidden)


async def test_workers_run_during_a_build_that_outlasts_their_timeout(spare, connect, spawn):
    q, calls = connect(spare.url, timeoutMS=1500), Calls()
    jobs = await add(connect(spare.url), 3, tags=["t"])
    with spare.client() as client:
        collection(client, q).drop_index("tags")
    with fail_point(spare, "hangAfterStartingIndexBuildUnlocked"):
        async with q.worker(calls.handler):
            await assert_ran_once(q, jobs, calls)
        assert await q.count_jobs(tags=["t"]) == 3
        await q.close()
        assert await doctor_on_indexes(spawn, q, spare.url, code=0) == ["being built: tags"]
    await until(lambda: has_every_index(connect(spare.url)), every=0.2)


async def test_a_worker_waits_out_a_long_build_of_a_lock(spare, connect, caplog):
    q = connect(spare.url, timeoutMS=1000)
    await add(connect(spare.url), 2, group="g")
    with spare.client() as client:
        collection(client, q).drop_index("holds")
    with fail_point(spare, "hangAfterStartingIndexBuildUnlocked"):
        running = asyncio.create_task(q.process(nothing, until_idle=True))
        await until(lambda: running.done() or "still building" in caplog.text)
    await running
    assert await q.count_by("status") == {"completed": 2}


@pytest.mark.slow
async def test_a_majority_is_enough_to_set_a_queue_up(new_server, connect):
    server, calls = new_server("replica3"), Calls()
    server.secondaries()[0].kill()
    q = connect(server.url, timeoutMS=8000)
    await assert_set_up(q, calls)
    # Only a collection that holds jobs has its indexes built by vote.
    with server.client() as client:
        collection(client, q).drop_indexes()
    await assert_set_up(connect(server.url, timeoutMS=8000), calls)


async def assert_set_up(q, calls):
    async with q.worker(calls.handler):
        await assert_ran_once(q, await add(q, unique="k"), calls)
    await until(lambda: has_every_index(q))


async def test_reading_builds_no_index_as_a_restore_may_be_under_way(q, documents, connect, url):
    await add(q, 2, group="g")
    documents.drop_indexes()
    reader = connect(url)
    await asyncio.gather(reader.summary(), reader.lanes(), reader.held_groups(), reader.find_jobs(status="waiting"))
    assert list(documents.index_information()) == ["_id_"]
