"""Changing stored jobs."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from jobqueue import InvalidJob, JobNotFound
from tests.worker.helpers import add, add_many, broken, forever, nothing, reaches, run, run_order

pytestmark = pytest.mark.usefixtures("persistent")

VERBS = ["cancel_job", "terminate_job", "reanimate_job", "run_now", "remove_job"]


@pytest.mark.parametrize("verb", VERBS)
async def test_a_verb_takes_a_job_an_id_a_list_or_a_filter(q, verb):
    jobs = [await add(q, name=f"n{number}", delay="1h") for number in range(7)]
    if verb == "reanimate_job":
        await q.terminate_job(jobs)
    change, untouched = getattr(q, verb), (await q.get_job(jobs[6].id)).to_dict()
    assert await change(jobs[0]) == await change(jobs[1].id) == 1
    assert await change([jobs[2], jobs[3].id, jobs[3], "unknown"]) == 2
    assert await change(name="n4") == await change({"name": "n5"}) == 1
    assert await change(jobs[:6]) == await change([]) == await change([], name="n6") == 0
    assert (await q.get_job(jobs[6].id)).to_dict() == untouched


async def test_a_slip_never_means_all_jobs(q):
    await run(q, broken, retry_max=0)
    await add(q, delay="1h")
    before = [job.to_dict() for job in await q.find_jobs()]
    filters = [{}, {"nmae": "a"}, {"name": None}, {"name": ""}, {"tags": []}, {"status": []}, {"data": {}}]
    filters += [{"name": {"$ne": "a"}}, {"created_before": None}, {"error": ""}, {"status": "waiting", "group": None}]
    for verb in (getattr(q, name) for name in VERBS):
        calls = [verb(**each) for each in filters] + [verb(each) for each in (*filters, None, "", [None], 1, True)]
        for error in await asyncio.gather(*calls, return_exceptions=True):
            assert isinstance(error, InvalidJob)
    for filter in (*filters, None):
        with pytest.raises(InvalidJob):
            await q.update_jobs(filter, priority="high")
    assert [job.to_dict() for job in await q.find_jobs()] == before


@pytest.mark.core
@pytest.mark.parametrize(("verb", "status"), [("cancel_job", "cancelled"), ("terminate_job", "terminated")])
async def test_ending_takes_only_unfinished_jobs_and_keeps_the_reason(q, verb, status):
    done = await run(q, nothing, tags="all")
    unfinished = [await run(q, broken, tags="all", backoff="fixed"), await add(q, tags="all")]
    assert await getattr(q, verb)(tags="all", reason="$recalled") == 2
    for job in unfinished:
        job = await q.wait_job(job, timeout=5)
        assert (job.status, job.error.message) == (status, "$recalled")
        assert job.date_finished
    assert (await q.get_job(done.id)).status == "completed"
    assert await run_order(q) == []


async def test_verbs_that_race_count_each_job_once(q):
    await add_many(q, 2500, name="bulk")
    cancelled, terminated = await asyncio.gather(q.cancel_job(name="bulk"), q.terminate_job(name="bulk"))
    summary = await q.summary()
    assert (summary["cancelled"], summary["terminated"], cancelled + terminated) == (cancelled, terminated, 2500)


async def test_a_cancel_that_races_the_worker_is_either_counted_or_too_late(q):
    jobs = await add_many(q, 300)
    async with q.worker(nothing, concurrency=10):
        counted = [await q.cancel_job(jobs[start : start + 30 : 2]) for start in range(0, 300, 30)]
        statuses = [(await q.wait_job(job, timeout=30)).status for job in jobs]
    assert (statuses.count("cancelled"), statuses.count("completed")) == (sum(counted), 300 - sum(counted))


@pytest.mark.core
async def test_reanimating_gives_fresh_retries(q):
    job = await run(q, broken, retry_max=1)
    assert await q.reanimate_job(job) == 1
    job = await q.get_job(job.id)
    assert (job.status, job.retry_count, job.error, job.date_finished) == ("waiting", 0, None, None)
    await q.process(broken, until_idle=True)
    assert (await q.get_job(job.id)).process_count == 4


async def test_reanimating_by_a_filter_without_status_takes_only_terminated_jobs(q):
    await run(q, nothing, name="a", data="completed")
    await run(q, broken, name="a", data="failed", backoff="fixed")
    await run(q, broken, name="a", data="terminated", retry_max=0)
    await q.cancel_job(await add(q, name="a", data="cancelled"))
    assert await q.reanimate_job(name="a") == 1
    assert await run_order(q) == ["terminated"]
    assert await q.reanimate_job(status=["failed", "cancelled", "completed"]) == 4
    assert len(await run_order(q)) == 4


@pytest.mark.parametrize("verb", ["run_now", "reanimate_job"])
async def test_spread_scatters_the_starts(q, verb):
    jobs = await add_many(q, 100, delay="1d")
    if verb == "reanimate_job":
        await q.terminate_job(jobs)
    began = datetime.now(UTC)
    assert await getattr(q, verb)(jobs, spread="1h") == 100
    minutes = sorted((job.date_enable - began) / timedelta(minutes=1) for job in await q.find_jobs())
    assert -1 < minutes[0] < 20 < 40 < minutes[-1] < 61


async def test_run_now_with_a_spread_postpones_no_job(q):
    jobs = await add_many(q, 20, delay="1m")
    await q.run_now(jobs, spread="1d")
    for job in jobs:
        assert (await q.get_job(job.id)).date_enable <= job.date_enable


async def test_a_removed_job_is_gone_from_every_view(q):
    jobs = [await run(q, nothing), await add(q)]
    assert await q.remove_job(jobs) == 2
    assert (await q.get_job(jobs[0].id), await q.find_jobs(), (await q.summary())["total"]) == (None, [], 0)
    assert await q.reanimate_job(jobs) == 0
    assert await run_order(q) == []


async def test_an_update_changes_what_runs_and_when(q):
    first, second, third, delayed = [*await add_many(q, 3, tags="old"), await add(q, data="delayed", delay="1h")]
    edited = await q.update_job(third, priority="high", data="edited", retryMax=9, tags=None)
    assert (edited.priority, edited.data, edited.retry_max, edited.tags) == ("high", "edited", 9, [])
    await q.update_job(first.id, run_at="2100-01-01T00:00:00Z")
    await q.update_job(delayed, delay=0)
    await q.update_job(second, name="renamed")
    assert await run_order(q, names=["renamed"]) == [1]
    assert await run_order(q) == ["edited", "delayed"]


async def test_updates_pass_over_running_jobs_and_refuse_fixed_options(q):
    running, waiting = await add_many(q, 2, name="a")
    async with q.worker(forever, grace=0):
        await reaches(q, running, "active")
        with pytest.raises(InvalidJob, match="running"):
            await q.update_job(running, priority="low")
        assert await q.update_jobs({"name": "a"}, priority="low") == 1
    assert [job.priority for job in await q.find_jobs()] == ["low", "normal"]
    for name, value in {"group": "g", "unique": "k", "depends_on": [running], "priority": 0, "status": "x"}.items():
        with pytest.raises(InvalidJob, match=name):
            await q.update_job(waiting, **{name: value})
    with pytest.raises(JobNotFound):
        await q.update_job("unknown", priority="low")
