"""A queue as an earlier release stored it, with a job at each gate. Add a file for each format; never edit one."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from bson import json_util

from jobqueue import Limit
from jobqueue.store.schema import FORMAT, JOB_INDEXES
from tests.support.waiting import until

IN_A_RANGE = {"leased", "listed"}  # From format 2 on.


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format_*.json")), ids=lambda path: path.stem)
async def stored(request, q, server):
    database = (await q.server_info()).database
    with server.client() as client:
        for kind, docs in json_util.loads(request.param.read_text()).items():
            client[database][f"jobqueue.{q.name}.{kind}"].insert_many(docs)
        client[database][f"jobqueue.{q.name}.jobs"].create_indexes(JOB_INDEXES)  # The same in both formats.
    return {job.name: job for job in await q.find_jobs()}


async def test_it_reads_whole(q, stored):
    statuses = ("completed", "failed", "terminated", "cancelled", "active")
    expected = {**{name: name for name in statuses}, "leased": "active"}
    assert len(stored.keys() - IN_A_RANGE) == 11
    assert all(job.status == expected.get(name, "waiting") for name, job in stored.items())
    done = stored["completed"]
    when = datetime(2020, 1, 2, tzinfo=UTC)
    assert done.data == {"a.b": 2**70, "$key": Decimal("1.10"), "id": UUID(int=7), "when": when, "raw": b"\x00"}
    assert (done.result, done.state, done.log[0].data) == ({"ok": True}, {"step": 2}, {"n": 1})
    assert (done.priority, done.tags, done.timeout, done.retry_max) == ("high", ["t"], 300, 3)
    assert (str(stored["failed"].error), stored["cancelled"].error.message) == ("ValueError: no", "not needed")
    assert (await q.paused(), await q.limits()) == (["paused name"], [Limit("ready", 2, "5/s")])
    assert [(each.id, each.cron, each.tz) for each in await q.schedules()] == [
        ("nightly", "30 2 * * *", "Europe/Berlin")
    ]


async def test_its_unfinished_jobs_keep_their_locks_and_run(q, stored):
    assert (await q.add_job(q.create_job(unique="u"))).id == stored["ready"].id
    order = []
    q.provide("gpu")
    await q.run_now([stored["failed"], stored["delayed"]])
    async with q.worker(lambda job: order.append(job.name)):

        async def finished():
            return await q.count_jobs(status=["waiting", "failed", "active"]) == 0

        await until(finished, 40)
    unfinished = {"ready", "delayed", "failed", "in line", "keyed", "child", "conditional"}
    assert set(order) - {"nightly"} == unfinished | (stored.keys() & IN_A_RANGE)
    assert order.index("failed") < order.index("in line")
    assert order.index("ready") < order.index("child")


async def test_the_first_write_raises_the_format_and_reading_does_not(q, stored, documents, request):
    def version():
        return documents.database[f"jobqueue.{q.name}.meta"].find_one({"_id": "config:format"})["version"]

    await q.summary()
    assert f"format_{version()}" == request.node.callspec.id
    await q.add_job(q.create_job())
    assert version() == FORMAT
