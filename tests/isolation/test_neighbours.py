"""One job, transaction or failing loop holds up no other."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

from jobqueue import Queue
from tests.faults.helpers import with_options
from tests.support.fail_points import fail_point
from tests.support.waiting import until
from tests.worker.helpers import add, nothing, prints, reaches, start_worker

INTERNAL_ERROR = 1


async def test_a_dead_workers_jobs_are_rescued_while_repairs_wait_for_a_transaction(q, server, spawn):
    keys = [f"k{number}" for number in range(5)]
    with server.client() as client, client.start_session() as one, client.start_session() as two:
        waiting = [await add(q, name="idle", single_instance=key) for key in keys]
        one.start_transaction()
        await q.add_jobs([q.create_job(name="idle", single_instance=key) for key in keys], session=one)
        await q.cancel_job(waiting)
        held = [await add(q, name="hold", single_instance=key) for key in ("blocked", "free")]
        held.append(await add(q, name="hold"))
        doomed = await start_worker(spawn, q, concurrency=3, names=["hold"], lease=2, master=False)
        for job in held:
            await prints(doomed, f"started {job.id}")
        two.start_transaction()
        await q.add_jobs([q.create_job(name="idle", single_instance=key) for key in (*keys, "blocked")], session=two)
        one.commit_transaction()
        async with q.worker(nothing, names=["hold"]):
            doomed.kill_group()
            killed = datetime.now(UTC)
            for job in held[1:]:
                assert (await q.wait_job(job, 40)).date_started - killed < timedelta(seconds=20)
            two.abort_transaction()
            assert (await q.wait_job(held[0], 40)).status == "completed"


async def test_a_handler_that_blocks_the_loop_does_not_time_its_neighbours_out(q):
    async def handler(job):
        if job.data == "blocks":
            time.sleep(4)
        else:
            for _ in range(5):
                await asyncio.sleep(0.02)

    neighbour, _ = await add(q, timeout=2, retry_max=0), await add(q, data="blocks")
    await q.process(handler, concurrency=2, until_idle=True)
    assert (await q.get_job(neighbour)).status == "completed"


@pytest.mark.slow
async def test_health_fails_while_the_server_refuses_every_outcome(q, server, url):
    finish = asyncio.Event()
    job = await add(q)
    async with Queue(q.name, with_options(url, appName=q.name)) as own, own.worker(lambda job: finish.wait()) as worker:
        await reaches(q, job, "active")
        jobs = f"jobqueue.jobqueue.{q.name}.jobs"
        with fail_point(server, failCommands=["update"], errorCode=INTERNAL_ERROR, appName=q.name, namespace=jobs):
            finish.set()
            await until(lambda: "storing outcomes is stuck or failing" in worker.problems(), 75, every=0.5)
        assert (await q.wait_job(job, 30)).status == "completed"
        await until(lambda: not worker.problems())
