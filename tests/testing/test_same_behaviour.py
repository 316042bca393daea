"""The mock behaves as a real server does."""

import asyncio
import time
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from bson import ObjectId

from jobqueue import Fail, JobNotFound
from jobqueue.testing import drain
from tests.support.waiting import until


async def add(queue, *options):
    return await queue.add_jobs([queue.create_job(each) for each in options])


async def order_run(queue, **options):
    ran = []
    await drain(queue, lambda job: ran.append(job.data), **options)
    return ran


async def test_priority_and_then_arrival_decide_the_order(either):
    await add(either, {"data": 1}, {"data": 2, "priority": "low"}, {"data": 3}, {"data": 4, "priority": "high"})
    assert await order_run(either) == [4, 1, 3, 2]


async def test_values_come_back_equal(either):
    value = {
        "$set": {"a.b": [1, 2.5, None, True, 2**40], "": "$x", "$ref": "c", "$id": 1},
        "typed": [b"\0", datetime(2030, 1, 2, 3, 4, 5, 6000, UTC), uuid.uuid4(), Decimal("1.10"), ObjectId()],
    }

    async def echo(job):
        await job.set("a.$b", job.data)
        await job.add_log("seen", job.data)
        await job.update_progress(50)
        return job.data

    [job] = await add(either, {"data": value})
    await drain(either, echo)
    done = await either.get_job(job)
    assert [done.data, done.result, done.get("a.$b"), done.log[0].data] == [value] * 4


async def test_a_group_runs_in_order_through_its_retries(either):
    await add(either, *({"group": group, "data": n, "backoff": "fixed"} for n in (1, 2, 3) for group in "GH"))
    ran = {"G": [], "H": []}

    async def handler(job):
        ran[job.group].append(job.data)
        if (job.group, job.data, job.retry_count) == ("G", 1, 0):
            raise Fail("once")

    await drain(either, handler, concurrency=4, raise_errors=False)
    assert ran == {"G": [1, 1, 2, 3], "H": [1, 2, 3]}


async def test_a_unique_key_is_held_until_its_job_finishes(either):
    jobs = await asyncio.gather(*(either.add_job(either.create_job(unique="k", data=n)) for n in range(5)))
    await add(either, {"unique": "other", "data": "other"}, {"data": "plain"}, {"data": "plain"})
    assert len({job.id for job in jobs}) == 1
    assert await order_run(either) == [0, "other", "plain", "plain"]
    await add(either, {"unique": "k", "data": "again"})
    assert await order_run(either) == ["again"]


async def test_reanimating_skips_a_job_whose_key_is_taken(either):
    jobs = await add(either, {"unique": "taken"}, {"unique": "free"})
    await either.terminate_job(jobs)
    await add(either, {"unique": "taken"})
    assert await either.reanimate_job(jobs) == 1
    assert [(await either.get_job(job)).status for job in jobs] == ["terminated", "waiting"]


async def test_adding_a_stored_job_again_stores_nothing(either):
    job = either.create_job()
    await either.add_job(job)
    await either.add_job(job)
    assert await either.count_jobs() == 1


async def test_a_single_instance_gets_one_follower_while_it_runs(either):
    ran = []

    async def handler(job):
        if job.data == 0:
            for n in (1, 2):
                await add(either, {"single_instance": "k", "data": n})
        ran.append(job.data)

    await add(either, {"single_instance": "k", "data": 0})
    await drain(either, handler, concurrency=3)
    assert ran == [0, 1]


async def test_debounce_keeps_the_newest_data(either):
    for n in range(3):
        await add(either, {"debounce": "k", "delay": "1h", "data": n})
    assert await order_run(either) == [2]


async def test_dependants_get_results_or_are_cancelled(either):
    async def handler(job):
        return 12 // job.data if job.data is not None else sum(parent.result for parent in await job.parents())

    good, better, bad = await add(either, {"data": 3}, {"data": 2}, {"data": 0, "retry_max": 0})
    total, orphan = await add(either, {"depends_on": [good, better]}, {"depends_on": [good, bad]})
    await drain(either, handler, raise_errors=False)
    assert (await either.get_job(total)).result == 10
    assert (await either.get_job(orphan)).status == "cancelled"
    assert await either.count_by("error", error="ZeroDivision") == {"ZeroDivisionError": 1}


async def test_retries_end_in_terminated_and_call_the_hook(either):
    [job] = await add(either, {"retry_max": 2})
    ended = []
    attempts = await drain(either, lambda job: 1 / 0, raise_errors=False, on_cancel=lambda job: ended.append(job.id))
    assert len(attempts) == 3
    assert (await either.get_job(job)).status == "terminated"
    assert ended == [job.id]


async def test_two_workers_share_a_concurrency_limit(either):
    running, peaks = set(), []

    async def handler(job):
        running.add(job.id)
        peaks.append(len(running))
        await until(lambda: max(peaks) >= 2)
        await job.touch()
        running.remove(job.id)

    await either.set_limit(concurrency=2)
    jobs = await add(either, *[{}] * 10)
    async with either.worker(handler, concurrency=4), either.worker(handler, concurrency=4):
        await asyncio.gather(*(either.wait_job(job, 30) for job in jobs))
    assert (max(peaks), len(peaks)) == (2, 10)


async def test_a_rate_limit_spaces_the_starts(either):
    await either.set_limit(rate="2/s")
    await add(either, *[{}] * 3)
    began = time.monotonic()
    assert len(await drain(either, lambda job: None, concurrency=3)) == 3
    assert time.monotonic() - began >= 1


async def test_filters_select_the_same_jobs(either):
    datas = [{"v": None}, {}, {"v": 1}, {"v": True}, {"v": [1]}, {"v": {"w": "x"}}]
    await add(either, *({"data": data, "name": f"n{n % 2}", "tags": ["all", f"t{n}"]} for n, data in enumerate(datas)))
    for data in filter(None, datas):
        assert repr([job.data for job in await either.find_jobs(data=data)]) == repr([data])
    assert await either.count_jobs(data={"v.w": "x"}) == 1
    assert await either.count_jobs(tags=["all", "t1"]) == 1
    assert await either.count_jobs(any_tags=["t1", "t2"], at_most=5) == 2
    assert await either.count_by("name") == {"n0": 3, "n1": 3}
    first = await either.find_jobs(limit=4, status="waiting")
    assert repr([job.data for job in first + await either.find_jobs(after=first[-1])]) == repr(datas[::-1])


async def test_the_verbs_change_jobs(either):
    edited, cancelled, removed = await add(either, {"data": "old"}, {"name": "x"}, {})
    await either.update_job(edited, data="new")
    assert await either.cancel_job(name="x") == 1
    assert await either.remove_job(removed) == 1
    assert (await either.wait_job(cancelled)).status == "cancelled"
    with pytest.raises(JobNotFound):
        await either.wait_job(removed)
    await either.pause()
    assert await order_run(either) == []
    await either.resume()
    assert await order_run(either) == ["new"]


async def test_cancelling_stops_a_running_handler(either):
    [job] = await add(either, {})
    async with either.worker(lambda job: asyncio.Event().wait()) as worker:
        await until(lambda: worker.running)
        await either.cancel_job(job)
        await until(lambda: not worker.running)
    assert (await either.get_job(job)).status == "cancelled"


async def test_a_schedule_makes_jobs_and_events_arrive(either):
    completed = []
    either.on("completed", completed.append)
    await either.schedule("tick", every=1)
    async with either.worker(lambda job: None):
        await until(lambda: completed)
        assert len(await either.workers()) == 1
    assert (await either.get_job(completed[0].job_id)).name == "tick"
    assert await either.unschedule("tick")
    assert sum(each.completed for each in await either.activity()) >= 1
    await either.close()


async def test_operators_can_look_at_it(either):
    await add(either, {"name": "a", "requires": ["gpu"]}, {"name": "b"}, {"delay": "1h"})
    assert sorted((lane.name, lane.requires) for lane in await either.lanes()) == [("a", ["gpu"]), ("b", [])]
    assert either.name in await either.queues()
    assert (await either.server_info()).missing_indexes == []
    assert (await either.review())["stalled"] == 0
    await either.drop()
    assert (await either.summary())["total"] == 0


@pytest.mark.parametrize("delay", [0, 0.01])
async def test_a_backlog_added_in_bulk_runs_in_order_and_keeps_each_result(either, delay):
    jobs = await add(either, *({"data": number, "delay": delay} for number in range(210)))
    await asyncio.sleep(delay)
    await either.cancel_job(jobs.pop())
    ran = []

    async def double(job):
        ran.append(job.data)
        return 2 * job.data

    await either.process(double, concurrency=50, until_idle=True)
    assert ran == list(range(209))
    assert [job.result for job in await either.find_jobs(300, status="completed")] == [2 * n for n in reversed(ran)]
