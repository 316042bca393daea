"""A backlog that was added in bulk is leased in slices, and runs as any other would."""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress

import pytest
from pymongo import AsyncMongoClient

from jobqueue import InvalidJob, Queue
from tests.faults.helpers import NO_POLLING, Calls, assert_ran_once
from tests.ranges.sizes import BACKLOG, SLOTS
from tests.support.waiting import until
from tests.worker.helpers import Commands, add_many, counts, forever, nothing, run_order


@pytest.fixture
async def watched(q, url):
    """The same queue, with a record of what it sends."""
    commands = Commands()
    async with AsyncMongoClient(url, event_listeners=[commands]) as client, Queue(q.name, client=client) as queue:
        yield queue, commands


def leases(commands):
    return [each for each in commands.named("findAndModify") if "range.id" in each["query"]]


@pytest.mark.core
@pytest.mark.parametrize("delay", [0, 0.01], ids=["ready", "falling due"])
async def test_it_runs_in_order_with_no_claim_of_a_single_job(watched, delay):
    queue, commands = watched
    await add_many(queue, 3000, delay=delay)
    await asyncio.sleep(delay)
    assert await run_order(queue, concurrency=SLOTS) == list(range(3000))

    assert len(leases(commands)) >= 3000 / SLOTS / 2
    assert "active:run:" not in str(commands.named("update"))
    for job in await queue.find_jobs(limit=3000):
        assert (job.status, job.process_count, job.worker_id) == ("completed", 1, None)
        assert job.date_created <= job.date_started <= job.date_finished


async def test_a_worker_with_few_slots_claims_job_by_job(watched, jobs):
    queue, commands = watched
    assert await run_order(queue, concurrency=3) == list(range(BACKLOG))
    assert not leases(commands)


@pytest.mark.parametrize("seed", range(4))
async def test_order_holds_among_priorities_names_and_jobs_added_singly(q, seed):
    chance, added = random.Random(seed), []
    for _ in range(12):
        priority, names = chance.choice((30, 40, 40)), chance.choice((["a"], ["b"], ["a", "b"]))
        numbers = range(len(added), len(added) + chance.choice((1, 5, 120, 300, 700)))
        await q.add_jobs([q.create_job(data=n, priority=priority, name=chance.choice(names)) for n in numbers])
        added += [(priority, number) for number in numbers]
    assert await run_order(q, concurrency=SLOTS) == [number for _, number in sorted(added)]


async def test_a_job_that_falls_due_inside_the_backlog_takes_its_place(q):
    def row(start):
        return [q.create_job(data=number) for number in range(start, start + BACKLOG)]

    late = q.create_job(data="late", delay="1h")
    await q.add_jobs([*row(0), late, *row(BACKLOG)])
    order, release = [], asyncio.Event()

    async def handler(job):
        order.append(job.data)
        await release.wait()

    async with q.worker(handler, concurrency=SLOTS):
        await until(lambda: order)
        await q.run_now(late)
        release.set()
        await counts(q, 2 * BACKLOG + 1, status="completed")
    assert order.index("late") == BACKLOG


async def test_a_job_that_commits_between_listed_ones_starts_before_those_added_later(q, url, connect):
    order, release = [], asyncio.Event()

    async def handler(job):
        order.append(job.data)
        await release.wait()

    async with AsyncMongoClient(url) as client, client.start_session() as session:
        await add_many(q, BACKLOG, data="before")
        await session.start_transaction()
        await q.add_job(q.create_job(data="late"), session=session)
        await add_many(q, BACKLOG, data="before")
        async with connect(url).worker(handler, concurrency=SLOTS, **NO_POLLING):
            await until(lambda: order)
            await session.commit_transaction()
            await add_many(q, 3000, data="after")
            release.set()
            await until(lambda: "late" in order)
    assert "after" not in order[: order.index("late")]


@pytest.mark.parametrize("place", [-1, 1500])
async def test_a_change_far_back_leaves_the_backlog_to_ranges(watched, place):
    queue, commands = watched
    await queue.cancel_job(await add_many(queue, 100))  # As many as a board has holes.
    added = await add_many(queue, 3000)
    await queue.add_job(queue.create_job(data=3000, depends_on=[added[place]]))
    assert await run_order(queue, concurrency=SLOTS) == list(range(3001))
    assert len(leases(commands)) >= 2900 / SLOTS


async def test_a_higher_priority_overtakes_a_range(q):
    await add_many(q, 5000)
    order, seen = [], []

    async def handler(job):
        order.append(job.data)
        if job.data == 1000:
            await q.add_job(q.create_job(data="urgent", priority="high"))
            seen.append(len(order))

    await q.process(handler, concurrency=SLOTS, until_idle=True)
    assert order.index("urgent") <= seen[0] + SLOTS  # One claim may have been under way.


async def test_a_pause_stops_a_range_and_a_resume_goes_on_with_it(q):
    await add_many(q, 5000)
    order, seen = [], []

    async def handler(job):
        order.append(job.data)
        if job.data == 1000:
            await q.pause()
            seen.append(len(order))

    await q.process(handler, concurrency=SLOTS, until_idle=True)
    assert len(order) <= seen[0] + SLOTS
    await q.resume()
    await q.process(handler, concurrency=SLOTS, until_idle=True)
    assert order == list(range(5000))


async def test_a_worker_leases_only_its_own_names(q):
    await q.add_jobs([q.create_job(name="ab"[number % 7 == 6], data=number) for number in range(1400)])
    async with q.worker(lambda job: time.sleep(0.2), concurrency=SLOTS) as everything:
        await counts(q, SLOTS, status="active")  # It has listed both names in one range.
        everything.pause()
        started = await q.count_jobs(status=["active", "completed"])
    ran = await run_order(q, concurrency=SLOTS, names=["a"])
    assert ran == [number for number in range(ran[0], 1400) if number % 7 != 6]
    assert ran[0] >= started


async def test_limits_hold(q, jobs):
    running, most = set(), 0

    async def handler(job):
        nonlocal most
        running.add(job.id)
        most = max(most, len(running))
        await asyncio.sleep(0.001)
        running.remove(job.id)

    await q.set_limit(concurrency=25)
    async with q.worker(handler, concurrency=SLOTS):
        await counts(q, BACKLOG, status="completed")
    assert most == 25


@pytest.mark.parametrize("reporting", [False, True])
async def test_handlers_report_and_fail_and_retry_with_no_poll(q, jobs, reporting):
    async def handler(job):
        if reporting and job.data % 3 == 0:
            await job.update_progress(50)
            await job.set("start", job.process_count)
        if job.data % 2 and not job.retry_count:
            raise ValueError
        return job.data

    async with q.worker(handler, concurrency=SLOTS, **NO_POLLING):
        await counts(q, BACKLOG, timeout=10, status="completed")
    for job in await q.find_jobs(limit=BACKLOG):
        starts = 1 + job.data % 2
        assert (job.status, job.result, job.process_count) == ("completed", job.data, starts)
        assert job.state == ({"start": starts} if reporting and job.data % 3 == 0 else {})


async def test_a_stop_hands_leased_jobs_back_at_no_cost(q, jobs):
    async with q.worker(lambda job: time.sleep(0.5), concurrency=SLOTS, grace=0):
        await counts(q, SLOTS, status="active")
    assert await q.count_jobs(status="active") == 0
    await q.process(nothing, concurrency=SLOTS, until_idle=True)
    assert {(job.status, job.retry_count) for job in await q.find_jobs(limit=BACKLOG)} == {("completed", 0)}


@pytest.mark.parametrize("here", [True, False], ids=["this process", "another"])
async def test_listeners_hear_each_start_once_and_before_its_outcome(q, url, connect, here):
    heard = {}

    async def handler(job):
        await asyncio.sleep(0.7 if job.data % 100 == 50 else 0)  # Long enough to be written down.

    listener = q if here else connect(url)
    async with listener.events() as events, asyncio.timeout(40):
        await add_many(q, BACKLOG)
        await q.process(handler, concurrency=SLOTS, until_idle=True)
        await q.pause()
        async for event in events:
            if event.type == "paused":
                break
            if event.job_id:
                heard.setdefault(event.job_id, []).append(event.type)
    assert list(heard.values()) == [["added", "active", "completed"]] * BACKLOG


async def test_a_slow_jobs_start_is_heard_elsewhere_without_waiting_for_a_round_of_renewals(
    q, jobs, url, connect, monkeypatch
):
    monkeypatch.setattr("jobqueue.worker.leases._LOOK_EVERY", 300)
    async with (
        connect(url).events() as events,
        q.worker(forever, concurrency=SLOTS, lease=1800, grace=0),
        asyncio.timeout(20),
    ):
        assert (await anext(events)).type == "active"


async def test_a_flood_that_another_process_moves_on_wakes_an_idle_worker(q, url, connect):
    calls = Calls()
    async with connect(url).worker(calls.handler, concurrency=SLOTS, **NO_POLLING):
        await assert_ran_once(q, await add_many(q, BACKLOG, delay=0.5), calls)


@pytest.mark.parametrize("slots", [(40, 40, 40), (40, 100, 2)], ids=str)
async def test_competing_workers_and_verbs_never_share_a_job(q, url, connect, slots):
    added = await add_many(q, 4000)
    runs, chance, edited, cancelled = Counter(), random.Random(0), set(), set()

    async def handler(job):
        runs[job.id] += 1
        return job.data

    async def meddle():
        while len(runs) + len(cancelled) < len(added) - 50:
            job = added[min(len(runs) + chance.randrange(200), len(added) - 1)]
            if chance.random() < 0.5:
                with suppress(InvalidJob):  # It is running.
                    if (await q.update_job(job, data="edited")).status == "waiting":
                        edited.add(job.id)
            elif await q.cancel_job(job):
                cancelled.add(job.id)
            await asyncio.sleep(0.1)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(meddle())
        for each in slots:
            tasks.create_task(connect(url).process(handler, concurrency=each, until_idle=True))
    await q.process(handler, until_idle=True)

    assert set(runs.values()) == {1}
    async for job in q.iter_jobs():
        assert job.status == ("cancelled" if job.id in cancelled else "completed")
        assert job.process_count >= runs[job.id]
        assert job.id not in edited - cancelled or job.result == "edited"
