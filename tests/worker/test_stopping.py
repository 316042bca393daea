"""Graceful stop, by signal and by call."""

import asyncio
import signal
import threading
import time

import pytest

from jobqueue import Queue
from tests.faults.helpers import updates
from tests.support.waiting import until
from tests.worker.helpers import add, finishes, forever, nothing, prints, reaches, release, start_worker


async def assert_handed_back(q, job):
    job = await q.get_job(job.id)
    assert (job.status, job.retry_count, job.error) == ("waiting", 0, None)


@pytest.mark.core
async def test_sigterm_finishes_the_short_job_and_hands_back_the_long_one(q, spawn, tmp_path):
    short, long = await add(q, name="hold"), await add(q, name="hold", retry_max=0)
    worker = await start_worker(spawn, q, concurrency=2, grace=3)
    for job in (short, long):
        await prints(worker, f"started {job.id}")
    worker.send_signal(signal.SIGTERM)
    unclaimed = await add(q)
    release(tmp_path, short, worker)
    assert "Traceback" not in await finishes(worker)
    assert (await q.get_job(short.id)).status == "completed"
    assert (await q.get_job(unclaimed.id)).process_count == 0
    await assert_handed_back(q, long)
    assert await q.workers() == []


async def test_a_second_signal_skips_the_grace(q, spawn):
    job = await add(q, name="hold")
    worker = await start_worker(spawn, q, grace="1h")
    await prints(worker, f"started {job.id}")
    worker.send_signal(signal.SIGINT)
    worker.send_signal(signal.SIGTERM)
    assert "Traceback" not in await finishes(worker, timeout=20)
    await assert_handed_back(q, job)


async def test_a_stuck_thread_does_not_keep_the_process_from_ending(q, spawn):
    job = await add(q)
    source = """
        import sys, time
        from jobqueue import SyncQueue

        SyncQueue(sys.argv[1]).process(lambda job: print("started") or time.sleep(3600), grace=0)
    """
    worker = spawn.code(source, q.name)
    await prints(worker, "started")
    worker.send_signal(signal.SIGINT)
    await finishes(worker, timeout=30)
    await assert_handed_back(q, job)


@pytest.mark.parametrize("how", ["stop", "cancel"])
async def test_stop_without_grace_or_a_cancelled_task_hands_back_at_once(q, how):
    job = await add(q, retry_max=0)
    working = asyncio.create_task(q.process(forever, grace="1h"))
    await reaches(q, job, "active")
    q.stop(grace=0) if how == "stop" else working.cancel()
    await until(working.done)
    assert working.cancelled() == (how == "cancel")
    await assert_handed_back(q, job)


async def test_the_end_of_asyncio_run_hands_back_a_forgotten_workers_jobs(q):
    job = await add(q, retry_max=0)

    async def main():
        working = asyncio.create_task(q.process(forever))
        await reaches(q, job, "active")
        return working

    await asyncio.to_thread(asyncio.run, main())
    await assert_handed_back(q, job)


async def test_a_handler_can_stop_its_own_worker(q):
    async def handler(job):
        await q.stop()

    first, second = await add(q), await add(q)
    await asyncio.wait_for(q.process(handler), 20)
    assert [(await q.get_job(job.id)).status for job in (first, second)] == ["completed", "waiting"]


async def test_process_runs_off_the_main_thread_until_stop(q):
    thread = threading.Thread(target=lambda: asyncio.run(q.process(nothing)), daemon=True)
    thread.start()
    assert (await q.wait_job(await add(q), timeout=20)).status == "completed"
    await q.stop()
    await until(lambda: not thread.is_alive())


async def test_process_runs_on_a_loop_without_signal_handlers(q, monkeypatch):
    def unsupported(*_):
        raise NotImplementedError

    monkeypatch.setattr(asyncio.get_running_loop(), "add_signal_handler", unsupported)
    job = await add(q)
    await asyncio.wait_for(q.process(lambda job: q.stop() and None), 20)
    assert (await q.get_job(job.id)).status == "completed"


async def test_process_restores_the_signal_handlers_and_worker_leaves_them_alone(q):
    def handlers():
        return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    before = handlers()
    await q.process(nothing, until_idle=True)
    assert handlers() == before
    async with q.worker(nothing):
        assert handlers() == before


@pytest.mark.parametrize("kind", ["async", "thread"])
async def test_a_handler_that_closes_the_queue_still_has_its_outcome_stored(q, kind, caplog):
    async def on_loop(job):
        await q.close()
        await asyncio.sleep(1)

    def in_thread(job):
        q.sync.close()
        time.sleep(1)

    job = await add(q)
    await asyncio.wait_for(q.process(on_loop if kind == "async" else in_thread), 20)
    assert (await q.get_job(job.id)).status == "completed"
    assert (await q.workers(), caplog.text) == ([], "")


async def test_the_end_of_asyncio_run_hands_back_a_job_whose_claim_is_unanswered(q, proxy):
    job = await add(q, retry_max=0)
    proxy.drop_reply(updates("$set", "status", "active"), silent=True)

    async def main():
        working = asyncio.create_task(Queue(q.name, proxy.url).process(forever))
        await reaches(q, job, "active")
        return working

    await asyncio.to_thread(asyncio.run, main())
    await assert_handed_back(q, job)
