"""Servers, clients and collections that are set up in other ways than the default."""

import bson
import pytest
from pymongo import AsyncMongoClient
from pymongo.server_api import ServerApi

from jobqueue import InvalidConfig, Queue
from tests.faults.helpers import Calls, add, assert_ran_once
from tests.support.proxy import Proxy
from tests.support.wire import HEADER, command_in
from tests.worker.helpers import nothing


async def use_everything(q):
    calls = Calls()
    await q.set_limit(concurrency=5, rate="1000/s")
    await q.schedule("nightly", every="1d")
    jobs = (
        await add(q, 2, group="g", tags=["t"])
        + await add(q, unique="u", delay=0.1)
        + await add(q, debounce="d", delay=0.1)
    )
    jobs += await add(q, depends_on=jobs, name="last")
    async with q.worker(calls.handler, concurrency=3):
        await assert_ran_once(q, jobs, calls)
    assert (await q.summary())["completed"] == await q.count_jobs(status="completed") == 5
    assert await q.count_by("name", created_after="2020-01-01T00:00Z") == {None: 4, "last": 1}
    assert await q.count_jobs(error="none") == len(await q.find_jobs(data={"n": 1})) == 0
    assert (await q.lanes(), await q.held_groups(), await q.workers()) == ([], [], [])
    assert await q.remove_job(jobs) == 5
    assert await q.unschedule("nightly")
    await q.review()
    info = await q.server_info()
    await q.drop()
    assert q.name not in await q.queues()
    return info


@pytest.mark.core
async def test_the_strict_stable_api_is_enough(server, queue_name):
    strict = AsyncMongoClient(server.url, server_api=ServerApi("1", strict=True, deprecation_errors=True))
    async with strict, Queue(queue_name, client=strict) as q:
        assert (await use_everything(q)).version == server.binary.version


async def test_a_server_may_forbid_table_scans(spare, connect, caplog):
    with spare.client() as client:
        client.admin.command("setParameter", notablescan=True)
        try:
            assert (await use_everything(connect(spare.url))).missing_indexes == []
        finally:
            client.admin.command("setParameter", notablescan=False)
    assert caplog.text == ""


@pytest.mark.core
@pytest.mark.parametrize("kind", ["jobs", "meta"])
async def test_a_collection_with_a_collation_is_refused_by_name(q, documents, kind):
    documents.database.create_collection(f"jobqueue.{q.name}.{kind}", collation={"locale": "en"})
    for call in (q.pause(), add(q), q.process(nothing, until_idle=True)):
        with pytest.raises(InvalidConfig, match=rf"\.{kind} has a default collation"):
            await call
    await q.drop()
    await q.pause()
    assert await q.paused() == [None]


class KeepsEmptyTimestamps(Proxy):
    """Has the server store `Timestamp(0, 0)` unchanged, as FerretDB and DocumentDB do."""

    async def _messages(self, reader):
        async for message in super()._messages(reader):
            command = command_in(message)
            if command and next(iter(command)) == "insert":
                body = message[4 : HEADER + 4] + b"\0" + bson.encode({**command, "bypassEmptyTsReplacement": True})
                yield (len(body) + 4).to_bytes(4, "little") + body
            else:
                yield message


async def test_a_server_that_leaves_empty_timestamps_alone_is_refused(spare, connect):
    with KeepsEmptyTimestamps(spare) as proxy:
        q = connect(proxy.url)
        for call in (add(q), q.process(nothing, until_idle=True)):
            with pytest.raises(InvalidConfig, match="FerretDB or DocumentDB"):
                await call
        assert await q.count_jobs() == 0
        await q.close()
