"""A dump of a live queue reads each job at another instant."""

import asyncio
import subprocess
import threading
from collections import Counter

import pytest

from tests.deployment.programs import install
from tests.faults.helpers import Calls, add
from tests.support.proxy import Proxy
from tests.support.waiting import until
from tests.worker.helpers import nothing

QUICK_RESCUE = {"lease": 1, "master_interval": 0.1}


async def drain(q, concurrency=10):
    """Run every unfinished job, and return those that ran beside another of their group or key."""
    running, overlapping = Counter(), []

    async def handler(job):
        lock = job.group or job.data
        running[lock] += 1
        if lock and running[lock] > 1:
            overlapping.append(job)
        await job.update_progress(50)  # Others get their turn meanwhile.
        running[lock] -= 1

    async def is_drained():
        return await q.count_jobs(status=["waiting", "active", "failed"]) == 0

    async with q.worker(handler, concurrency=concurrency, **QUICK_RESCUE):
        await until(is_drained, 40, every=0.1)
    assert (await q.server_info()).missing_indexes == []
    return overlapping


def restore(documents, docs):
    """What mongorestore leaves when one of the indexes cannot be built."""
    documents.drop()
    documents.insert_many(docs)


async def test_every_doubled_lock_is_left_with_one_holder(q, documents, connect, url):
    await q.set_limit("seated", concurrency=1)
    kinds = [{"group": "g"}, {"unique": "u"}, {"single_instance": "s", "data": "s"}, {"debounce": "d", "delay": 0.1}]
    dump, added = [], []
    for _ in range(2):
        jobs = await q.add_jobs([q.create_job(**options) for options in kinds])
        seated, calls = await add(q, name="seated", data="hold", retry_delay=0), Calls()
        async with q.worker(calls.handler, names=["seated"], **QUICK_RESCUE):
            await until(calls.total)
            dump += documents.find({"_id": {"$in": [job.id for job in jobs + seated]}})
            calls.release.set()
            await q.wait_job(seated[0], 10)
        await q.cancel_job(jobs)
        added.append(jobs + seated)
    restore(documents, dump)

    restored = connect(url)
    assert (await restored.add_job(restored.create_job(unique="u"))).id == added[0][1].id
    assert await drain(restored) == []
    statuses = [[(await restored.get_job(job)).status for job in jobs] for jobs in added]
    assert statuses == [["completed", "completed", "cancelled", "cancelled", "completed"], ["completed"] * 5]


async def test_jobs_whose_turn_was_passed_on_during_the_dump_run(q, documents, connect, url):
    ahead = await q.add_jobs(
        q.create_job(name="a", data="hold", **o) for o in ({"group": "g"}, {"single_instance": "s"}, {})
    )
    calls = Calls()
    async with q.worker(calls.handler, names=["a"], concurrency=3):
        await until(lambda: len(calls) == 3)
        behind = await q.add_jobs(
            q.create_job(**options) for options in ({"group": "g"}, {"single_instance": "s"}, {"depends_on": ahead[2:]})
        )
        dump = list(documents.find({"_id": {"$in": [job.id for job in behind]}}))
        calls.release.set()
    dump += documents.find({"name": "a"})
    assert {doc["gate"] for doc in dump if "todo" not in doc} == {"line", "key", "parents", "done"}
    restore(documents, dump)

    await connect(url).process(nothing, until_idle=True)
    assert await q.count_by("status") == {"completed": 6}


@pytest.mark.slow
async def test_a_queue_dumped_while_it_runs_mends_itself_and_drains(new_server, connect, tmp_path):
    tools, live, empty = install("mongo-tools") / "bin", new_server(), new_server()
    q, archive, groups = connect(live.url), f"--archive={tmp_path / 'dump'}", 20

    def run(program, server):
        return subprocess.run([tools / program, f"--uri={server.url}", archive], capture_output=True, text=True)

    # The dump reads about a hundred jobs, and is then held up while the groups move past those.
    jobs = await q.add_jobs(
        q.create_job(name="early" if n < 15 * groups else "late", group=f"g{n % groups}") for n in range(20 * groups)
    )
    held_up, moved_on = threading.Event(), threading.Event()

    def hold_up(command):
        if "getMore" in command and command["collection"].endswith(".jobs"):
            held_up.set()
            moved_on.wait(30)

    with Proxy(live) as proxy:
        proxy.drop_reply(hold_up)  # It matches nothing.
        dumping = asyncio.create_task(asyncio.to_thread(run, "mongodump", proxy))
        await until(held_up.is_set, 30)
        await q.process(nothing, names=["early"], concurrency=groups, until_idle=True)
        moved_on.set()
        assert (await dumping).returncode == 0
    assert "E11000" in (await asyncio.to_thread(run, "mongorestore", empty)).stderr

    restored = connect(empty.url)
    assert await drain(restored) == []
    assert await restored.count_by("status") == {"completed": len(jobs)}
