import asyncio
import time

import pytest

from jobqueue import Cancel, Terminate
from tests.scheduling.stage import Stage, add, finished, pass_sentinel, reaches
from tests.support.waiting import until


@pytest.fixture
def calls():
    return []


@pytest.fixture
def hook(calls):
    async def hook(job):
        calls.append((job.data, job.status))

    return hook


@pytest.fixture
async def deployed(q):
    """A worker with a hook for every name has run before."""
    await q.process(print, on_cancel=print, until_idle=True)


@pytest.mark.core
async def test_it_runs_once_after_every_route_to_terminated_or_cancelled(q, deployed, hook, calls):
    stage = Stage()
    errors = {"retries": KeyError(), "raised cancel": Cancel("no"), "raised terminate": Terminate("no")}
    for label, error in errors.items():
        stage.hold(label)
        stage.release(label, error)
        parent = await add(q, label, retry_max=0, retention=0)
    await add(q, "dependant", depends_on=[parent])
    await add(q, "completes")
    await q.cancel_job(await add(q, "unstarted", requires=["gpu"], group="g"))
    await q.remove_job(await add(q, "removed"))
    await q.process(stage, on_cancel=hook, until_idle=True)
    await q.process(stage, on_cancel=hook, until_idle=True)
    assert sorted(calls) == [
        ("dependant", "cancelled"),
        ("raised cancel", "cancelled"),
        ("raised terminate", "terminated"),
        ("retries", "terminated"),
        ("unstarted", "cancelled"),
    ]


async def test_it_waits_until_the_handler_has_stopped(q, hook, calls):
    stage = Stage()
    stage.hold("a", stubborn=True)
    async with q.worker(stage, on_cancel=hook, concurrency=3):
        job = await add(q, "a")
        await stage.started("a")
        await q.terminate_job(job)
        await pass_sentinel(q)
        assert calls == []
        stage.release("a")
        assert await until(lambda: calls) == [("a", "terminated")]


@pytest.mark.parametrize("persistent", [True, False])
async def test_a_new_hook_does_not_reach_back(q, hook, calls, persistent):
    async def end(label):
        await q.terminate_job(await add(q, {"n": label}, name="ship", persistent=persistent))

    for label in range(3):
        await end(label)
    q.task(name="ship", on_cancel=hook)(lambda n: None)
    await end("since")
    await q.process(until_idle=True)
    await q.process(print, on_cancel=hook, until_idle=True)
    assert calls == [({"n": "since"}, "terminated")]


async def test_it_is_owed_while_no_worker_with_the_hook_runs(q, connect, url, hook, calls):
    q.task(name="hooked", on_cancel=hook)(lambda n: None)
    q.task(name="plain")(lambda n: None)
    await q.process(until_idle=True)
    operator = connect(url)
    await operator.cancel_job([await add(operator, {"n": name}, name=name) for name in ("hooked", "plain")])
    await operator.process(print, until_idle=True)
    await q.process(until_idle=True)
    assert calls == [({"n": "hooked"}, "cancelled")]


async def test_a_tasks_job_is_owed_it_before_any_worker_has_run(q, connect, url, hook, calls):
    task = q.task(name="ship", on_cancel=hook)(lambda n: None)
    await q.cancel_job(await task.enqueue(1))
    worker = connect(url)
    worker.task(name="ship", on_cancel=hook)(lambda n: None)
    await worker.process(until_idle=True)
    assert calls == [({"n": 1}, "cancelled")]


async def test_one_that_ran_before_hooks_were_recorded_stays_owed(q, documents, hook, calls):
    ran, owed, other = [await add(q, label, name=label[0]) for label in ("a1", "a2", "b1")]
    await q.cancel_job([ran, owed, other])
    documents.update_one({"_id": ran.id}, {"$set": {"gate": "closed"}})
    await q.process(print, on_cancel=hook, until_idle=True)
    assert calls == [("a2", "cancelled")]


@pytest.mark.parametrize("retention", [0, 0.01])
async def test_it_outlasts_the_jobs_retention(q, deployed, documents, hook, calls, retention):
    job = await add(q, "a", retention=retention)
    await q.cancel_job(job)
    for _ in range(2):
        if documents.find_one()["at"] < time.time() + 1000:
            documents.update_one({}, {"$set": {"at": 1.0}})
        await q.review()
    assert await q.get_job(job) is None
    await q.process(print, on_cancel=hook, until_idle=True)
    assert calls == [("a", "cancelled")]
    assert "data" not in documents.find_one()


async def test_it_runs_again_when_a_reanimated_job_ends_again(q, deployed, hook, calls):
    job = await add(q, "a")
    for verb in (q.cancel_job, q.terminate_job):
        await verb(job)
        await q.process(print, on_cancel=hook, until_idle=True)
        await q.reanimate_job(job)
    assert calls == [("a", "cancelled"), ("a", "terminated")]


async def test_it_outlives_the_workers_that_die_in_the_handler_and_in_the_hook(q, spawn, hook, calls):
    source = """
        import os, sys
        from jobqueue import SyncQueue

        die = lambda job: os._exit(9)
        SyncQueue(sys.argv[1]).process(die, on_cancel=die, lease=0.5, master=False)
    """
    job = await add(q, "a", retry_max=0)
    async with q.worker(print, names=["only reviews"], master_interval=0.1):
        spawn.code(source, q.name).finish(code=9)
        spawn.code(source, q.name).finish(code=9)
        await reaches(q, job, "terminated")
        async with q.worker(print, on_cancel=hook):
            assert await until(lambda: calls, 30) == [("a", "terminated")]


async def test_a_hook_that_is_cut_short_by_a_shutdown_runs_again(q, deployed, hook, calls):
    stage = Stage()
    stage.hold("a")
    await q.cancel_job(await add(q, "a"))
    async with q.worker(print, on_cancel=stage, grace=0):
        await stage.started("a")
    await q.process(print, on_cancel=hook, until_idle=True)
    assert calls == [("a", "cancelled")]


async def raises(job):
    raise ConnectionError("the bank is away")


async def hangs(job):
    await asyncio.Event().wait()


async def returns_an_object(job):
    return object()


async def logs_on_the_job(job):
    await job.add_log("cleaned up")


async def gives_up(job):
    raise Terminate("no refund")


@pytest.mark.parametrize("persistent", [True, False])
@pytest.mark.parametrize(
    ("body", "runs", "logged"),
    [
        (raises, 2, "tried again: ConnectionError: the bank is away"),
        (hangs, 2, "tried again: JobTimeout"),
        (returns_an_object, 1, "not wanted"),
        (logs_on_the_job, 1, "cleaned up"),
        (gives_up, 1, "given up: Terminate: no refund"),
    ],
)
async def test_a_failure_is_logged_and_retried_later_and_the_job_stays_as_it_ended(q, body, runs, logged, persistent):
    calls = []

    async def hook(job):
        calls.append(time.monotonic())
        if len(calls) == 1:
            return await body(job)

    async with q.worker(print, on_cancel=hook, poll_interval="1h"):
        job = await add(q, timeout=0.3, delay="1h", retry_delay=0.2, persistent=persistent)
        await q.cancel_job(job, reason="not wanted")
        await until(lambda: len(calls) == runs)
    await q.process(print, on_cancel=hook, until_idle=True)
    job = await finished(q, job)
    assert (len(calls), job.status, job.error.message) == (runs, "cancelled", "not wanted")
    assert logged in job.log[-1].message
    assert runs == 1 or calls[1] - calls[0] >= 0.19


async def test_one_that_always_fails_is_given_up_after_five_tries(q, deployed):
    await q.cancel_job(job := await add(q, retry_delay=0))
    await q.process(print, on_cancel=raises, until_idle=True)
    messages = [entry.message for entry in (await q.get_job(job)).log if entry.type == "on_cancel"]
    assert ["given up" in message for message in messages] == [False] * 4 + [True]
