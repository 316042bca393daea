"""Jobs whose claim is in a lease alone, as others see and change them."""

import pytest

from jobqueue import InvalidJob
from tests.ranges.sizes import BACKLOG, SLOTS
from tests.support.waiting import until
from tests.worker.helpers import counts, finishes, nothing, run_order

WAITING = BACKLOG - SLOTS


async def thaw(process):
    """Let it finish, and return the data of the jobs that it ran."""
    process.thaw()
    return [line.split()[1] for line in (await finishes(process)).splitlines() if line.startswith("ran ")]


@pytest.mark.core
@pytest.mark.parametrize("large", [False, True], ids=["small queue", "large queue"])
async def test_every_reader_shows_them_as_active(q, jobs, frozen, documents, monkeypatch, large):
    if large:
        monkeypatch.setattr("jobqueue.store.counts.SMALL", 10)
        monkeypatch.setattr("jobqueue.store.queries.SMALL", 10)
    summary = await q.summary()
    assert (summary["active"], summary["waiting"], summary["total"]) == (SLOTS, WAITING, BACKLOG)
    assert await q.count_by("status", created_after="2020-01-01T00:00Z") == {"active": SLOTS, "waiting": WAITING}
    for status, numbers in (("active", range(SLOTS)), ("waiting", range(SLOTS, BACKLOG))):
        assert await q.count_jobs(status=status) == await q.count_jobs(status=[status, "failed"]) == len(numbers)
        assert await q.count_jobs(status=status, created_after="2020-01-01T00:00Z") == len(numbers)
        assert await q.count_by("name", status=status) == {None: len(numbers)}
        found = await q.find_jobs(limit=BACKLOG, status=status)
        assert [(job.data, job.status) for job in found] == [(number, status) for number in reversed(numbers)]
    assert await q.count_jobs(status=["active", "waiting"]) == BACKLOG
    assert [job.status async for job in q.iter_jobs()] == ["waiting"] * WAITING + ["active"] * SLOTS

    [worker] = await q.workers()
    for job in (await q.get_job(jobs[0]), await q.add_job(jobs[0])):
        assert (job.status, job.process_count, job.worker_id, job.blocked_by) == ("active", 1, worker.id, None)
        assert job.date_started >= job.date_created
    assert documents.count_documents({"status": "active"}) == 0  # Reading wrote nothing.


async def test_an_edit_reaches_a_listed_job_and_not_a_leased_one(q, jobs, frozen):
    with pytest.raises(InvalidJob, match="is running"):
        await q.update_job(jobs[1], data="edited")
    await q.update_job(jobs[SLOTS], data="edited")
    assert await thaw(frozen) == [str(number) if number != SLOTS else "edited" for number in range(BACKLOG)]
    await counts(q, BACKLOG, status="completed")


@pytest.mark.parametrize("verb", ["cancel_job", "terminate_job", "remove_job"])
async def test_a_verb_ends_a_leased_job_for_good_and_a_listed_one_never_starts(q, jobs, frozen, verb):
    ended = [jobs[1], jobs[SLOTS + 1]]
    assert await getattr(q, verb)(ended) == 2
    assert str(SLOTS + 1) not in await thaw(frozen)
    assert await q.count_jobs(status="completed") == BACKLOG - 2
    if verb != "remove_job":
        assert [((found := await q.get_job(job)).process_count, found.result) for job in ended] == [
            (1, None),
            (0, None),
        ]


@pytest.mark.parametrize(("status", "count"), [("active", SLOTS), ("waiting", WAITING)])
async def test_a_verb_selects_them_by_the_status_that_readers_see(q, frozen, status, count):
    assert await q.cancel_job({"status": status}) == count
    assert {job.data < SLOTS for job in await q.find_jobs(limit=BACKLOG, status="cancelled")} == {status == "active"}


async def test_a_child_of_a_leased_job_waits_for_it(q, jobs, frozen):
    await q.add_job(q.create_job(data="child", depends_on=[jobs[1]], priority="highest"))
    assert "child" not in await run_order(q, concurrency=SLOTS, master=False)
    assert "child" in await thaw(frozen)


@pytest.mark.parametrize("slots", [1, SLOTS])
async def test_another_worker_runs_the_rest_and_not_them(q, frozen, slots):
    assert await run_order(q, concurrency=slots) == list(range(SLOTS, BACKLOG))
    assert await thaw(frozen) == [str(number) for number in range(SLOTS)]
    assert await q.count_jobs(status="completed") == BACKLOG


async def test_they_count_against_a_new_limit(q, frozen):
    most, running = 0, set()

    async def handler(job):
        nonlocal most
        running.add(job.id)
        most = max(most, len(running))
        await q.get_job(job)
        running.remove(job.id)

    await q.set_limit(concurrency=SLOTS + 2)
    async with q.worker(handler, concurrency=SLOTS):
        await until(lambda: q.count_jobs(status="completed"))
    assert most == 2


@pytest.mark.core
async def test_they_stall_and_their_worker_can_then_write_nothing(q, freeze_worker, documents):
    process = await freeze_worker(lease=2)
    async with q.worker(nothing, concurrency=SLOTS, master_interval=0.2):
        await counts(q, BACKLOG, status="completed")
    await thaw(process)
    await q.review()

    for job in await q.find_jobs(limit=BACKLOG):
        stalls = int(job.data < SLOTS)
        assert (job.result, job.process_count, job.retry_count) == (None, 1 + stalls, 0)
    assert documents.database[f"jobqueue.{q.name}.meta"].find_one({"_id": "range:40"})["leases"] == {}


async def test_a_drop_that_is_cut_short_does_not_free_them(q, frozen, proxy, connect):
    drop = proxy.drop_reply(lambda command: next(iter(command)) in ("delete", "drop"), silent=True)
    with pytest.raises(ConnectionError):
        await connect(proxy.url, timeoutMS=1000).drop()
    assert drop.dropped
    assert await run_order(q, concurrency=SLOTS) == list(range(SLOTS, BACKLOG))
