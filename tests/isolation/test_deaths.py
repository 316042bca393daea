"""A job that kills its worker pays for it, and the jobs beside it do not."""

import asyncio
import json
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support.waiting import until
from tests.worker.helpers import add, add_many, counts, forever, nothing, reaches

MORTAL = Path(__file__).with_name("mortal.py")


@pytest.fixture
async def reviewer(q):
    async with q.worker(nothing, names=["none"], master_interval=0.2):
        yield


@pytest.fixture
def mortal(q, spawn):
    yield lambda **options: spawn(MORTAL, q.name, json.dumps(options))
    for process in spawn.processes:
        process.kill_group()  # Before the queue is dropped, or they would set it up again.


def starts(folder):
    return Counter((folder / "starts").read_text().split()) if (folder / "starts").exists() else Counter()


async def supervise(start, is_over):
    """Restart the worker whenever it dies, and return how often it did."""
    process, deaths = start(), 0

    async def check():
        nonlocal process, deaths
        if process.poll() is not None:
            assert process.returncode == 9, process.output
            process, deaths = start(), deaths + 1
        return await is_over()

    await until(check, 160, every=0.1)
    return deaths


@pytest.mark.parametrize("killers", [1, pytest.param(4, marks=pytest.mark.slow)])
async def test_only_the_culprit_is_charged_and_it_ends_within_four_more_deaths(q, reviewer, mortal, killers):
    for _ in range(killers):
        await add_many(q, 5, data=0.2)
        await add(q, name="killer", data=0.1, retry_max=1, retry_delay=0)
        await add_many(q, 195 // killers, data=0.2)

    async def is_over():
        return not await q.count_jobs(status=["waiting", "active", "failed"])

    deaths = await supervise(lambda: mortal(concurrency=20, on_cancel=None), is_over)
    jobs = await q.find_jobs(limit=1000)
    healthy = [job for job in jobs if job.name != "killer"]
    assert {(job.status, job.retry_count, job.error) for job in healthy} == {("completed", 0, None)}
    assert all(job.date_enable == job.date_created for job in healthy)
    assert {(job.status, job.error.type) for job in jobs if job.name == "killer"} == {("terminated", "JobStalled")}
    assert deaths <= (1 + 4) * killers


async def test_long_jobs_of_a_lost_host_come_back_together_and_free(q, reviewer, mortal):
    lost = mortal(concurrency=100)
    for running in (50, 98, 99, 100):  # In several claims, so that their leases end at different times.
        await add_many(q, running - await q.count_jobs(), data=1000)
        await counts(q, running, status="active")
    lost.kill_group()
    async with q.worker(forever, concurrency=100, grace=0) as worker:
        await until(lambda: worker.running == 100, 30)
        jobs = await q.find_jobs()
    assert {(job.retry_count, job.process_count, job.log[0].type) for job in jobs} == {(0, 2, "stalled")}


async def test_a_job_is_not_charged_for_one_of_another_queue_in_its_process(q, reviewer, spawn):
    source = """
        import asyncio, os, sys
        from jobqueue import Queue

        async def main():
            q, other = Queue(sys.argv[1]), Queue(sys.argv[1] + "_other")

            async def handler(job):
                await other.add_job(other.create_job(persistent=False))
                await asyncio.sleep(100)

            async with other.worker(lambda job: os._exit(9)):
                await q.process(handler, lease=1, master=False)

        asyncio.run(main())
    """
    job = await add(q)
    await asyncio.to_thread(spawn.code(source, q.name).finish, code=9)
    assert (await reaches(q, job, "waiting")).retry_count == 0
    async with q.sibling(f"{q.name}_other") as other:
        await other.drop()


async def test_a_death_ends_no_more_jobs_without_retries_than_there_are_slots(q, reviewer, mortal, tmp_path):
    await add_many(q, 10_000, data=None, retry_max=0)
    doomed = mortal(concurrency=100, on_cancel=None)
    await until(lambda: len(starts(tmp_path)) > 2000, 60)
    doomed.kill_group()
    mortal(concurrency=100, on_cancel=None)
    await counts(q, 0, 60, status=["waiting", "active"])
    assert max(starts(tmp_path).values()) == 1
    assert await q.count_jobs(status="terminated") <= 100


async def test_a_hook_that_kills_its_worker_is_given_up_and_costs_other_hooks_nothing(q, reviewer, mortal, tmp_path):
    await q.process(nothing, on_cancel=nothing, until_idle=True)
    killer, other = await add(q, name="killer", data=0.1), await add(q, data=0.3)
    await q.cancel_job([killer, other])

    async def is_over():
        return "given up" in (await q.get_job(killer)).log[-1].message

    assert await supervise(lambda: mortal(concurrency=5), is_over) == starts(tmp_path)[killer.id] == 4
    assert (await q.wait_job(await add(q), 30)).status == "completed"
    assert not any("given up" in entry.message for entry in (await q.get_job(other)).log)


async def test_an_exit_from_a_callback_is_a_death_and_no_free_hand_back(q, mortal):
    job = await add(q, name="exiter", retry_max=0)

    async def is_over():
        return (await q.get_job(job)).status == "terminated"

    assert await supervise(lambda: mortal(on_cancel=None), is_over) <= 4
    assert (await q.get_job(job)).error.type == "SystemExit"


async def leave():
    await asyncio.sleep(0)
    sys.exit(2)


async def in_a_task_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(leave())


EXITS = {
    "gather": lambda: asyncio.gather(leave()),
    "task": lambda: asyncio.create_task(leave()),
    "wait_for": lambda: asyncio.wait_for(leave(), 10),
    "thread": lambda: asyncio.gather(asyncio.to_thread(sys.exit, 2)),
    "task group": in_a_task_group,
}


@pytest.mark.parametrize("way", EXITS)
async def test_an_exit_in_a_task_that_the_handler_started_is_a_failed_attempt(q, way):
    async def handler(job):
        if job.data:
            await EXITS[way]()

    exiting, healthy = await add(q, data=True, retry_max=1), await add(q)
    await q.process(handler, until_idle=True)
    exiting = await q.get_job(exiting)
    assert (exiting.status, exiting.process_count, exiting.error.type) == ("terminated", 2, "SystemExit")
    assert (await q.get_job(healthy)).status == "completed"
