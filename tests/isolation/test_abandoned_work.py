"""Work that outlives its attempt keeps what its job held, and is bounded."""

import asyncio
import concurrent.futures
import contextlib
import signal
import sys
import threading
import types

import pytest
from starlette.concurrency import run_in_threadpool

from jobqueue import Queue
from tests.faults.helpers import with_options
from tests.scheduling.stage import pass_sentinel, why
from tests.support.waiting import until
from tests.worker.helpers import add, add_many, counts, finishes, forever, nothing, prints, reaches

LOCKS = {
    "group": {"group": "g"},
    "single_instance": {"single_instance": "k"},
    "unique": {"unique": "k"},
    "limit": {"name": "limited"},
}


async def waits_for(q, follower, holder, started):
    """The follower stays behind, and says for whom."""

    async def says_so():
        return holder.id in (await why(q, follower) or "")

    await until(says_so, 20)
    await pass_sentinel(q)
    assert follower.id not in started


@pytest.mark.parametrize("lock", LOCKS)
@pytest.mark.parametrize("ending", ["timeout", "cancel_job", "remove_job"])
async def test_a_thread_keeps_its_jobs_locks_until_it_ends(q, unstick, lock, ending):
    started = []

    async def handler(job):
        started.append(job.id)
        if job.data:
            await asyncio.to_thread(unstick.wait)

    await q.set_limit("limited", concurrency=1)
    async with q.worker(handler, concurrency=3):
        stuck = await add(q, data=True, timeout=0.3 if ending == "timeout" else None, retry_max=0, **LOCKS[lock])
        await until(lambda: started)
        if ending == "timeout":
            assert (await q.wait_job(stuck, 20)).error.type == "JobTimeout"
        else:
            await getattr(q, ending)(stuck)
        follower = await add(q, **LOCKS[lock])
        await waits_for(q, follower, stuck, started)
        unstick.set()
        done = await q.wait_job(follower, 20)
    assert (done.status, done.process_count) == ("completed", 1)


async def own_pool(block):
    pool = concurrent.futures.ThreadPoolExecutor(1)
    call = asyncio.get_running_loop().run_in_executor(pool, block.wait)
    pool.shutdown(wait=False)
    await call


async def in_anyio(block):
    await run_in_threadpool(block.wait)


async def shielded(block):
    await asyncio.shield(asyncio.to_thread(block.wait))


async def in_wait(block):
    await asyncio.wait([asyncio.create_task(asyncio.to_thread(block.wait))])


async def awaited_later(block):
    tasks = [asyncio.create_task(until(block.is_set, 60))]
    await asyncio.sleep(60)
    await asyncio.gather(*tasks)


async def polled(block):
    task = asyncio.create_task(asyncio.to_thread(block.wait))
    while not task.done():
        await asyncio.sleep(0.05)


async def beside_a_failure(block):
    async def fail_later():
        await until(lambda: began)
        raise KeyError

    began = []
    await asyncio.gather(asyncio.to_thread(lambda: began.append(1) or block.wait()), fail_later())


async def own_timeout(block):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.to_thread(block.wait), 0.1)


async def subprocess(block):
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", "input()", stdin=asyncio.subprocess.PIPE)
    loop = asyncio.get_running_loop()
    threading.Thread(target=lambda: block.wait() and loop.call_soon_threadsafe(process.stdin.write, b"\n")).start()
    await process.wait()


async def deaf(block):
    while not block.is_set():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    "work",
    [
        own_pool,
        in_anyio,
        shielded,
        in_wait,
        awaited_later,
        polled,
        beside_a_failure,
        own_timeout,
        subprocess,
        deaf,
        "def",
    ],
)
async def test_every_kind_of_work_keeps_the_group_for_longer_than_a_lease(q, unstick, work):
    started = []

    @q.task(timeout=0.5, retry_max=0, group="g")
    async def asynchronous():
        await work(unstick)

    @q.task(timeout=0.5, retry_max=0, group="g")
    def blocking():
        unstick.wait()

    async with q.worker(lambda job: started.append(job.id), concurrency=3, lease=1, master_interval=0.2):
        stuck = await (blocking if work == "def" else asynchronous).enqueue()
        follower = await add(q, group="g")
        await q.wait_job(stuck, 20)
        if work == "def":
            await pass_sentinel(q, delay=4)  # A lease, and the reviewer's patience.
        await waits_for(q, follower, stuck, started)
        unstick.set()
        assert (await q.wait_job(follower, 20)).status == "completed"


@pytest.mark.parametrize("options", [{}, {"group": "g"}, {"persistent": False}], ids=["plain", "grouped", "in memory"])
async def test_a_retry_does_not_start_beside_its_last_attempt(q, unstick, options):
    order = []

    async def handler(job):
        order.append((job.data, unstick.is_set()))
        if job.data == "stuck":
            await asyncio.to_thread(unstick.wait)

    job = await add(q, data="stuck", timeout=0.2, **options)
    async with q.worker(handler, concurrency=3):
        assert "last handler" in (await reaches(q, job, "failed")).blocked_by
        later = await add(q, data="later", priority="highest", group="g", delay=0 if options.get("group") else "1h")
        await pass_sentinel(q)
        unstick.set()
        assert (await q.wait_job(job, 20)).retry_count == 1
        await q.run_now(later)
        await q.wait_job(later, 20)
    assert [each for each in order if each[0]] == [("stuck", False), ("stuck", True), ("later", True)]


async def test_a_tasks_own_concurrency_counts_it_and_until_idle_waits_for_it(q, unstick):
    started = []

    @q.task(concurrency=1, timeout=0.2, retry_max=0, group="g")
    async def call(n: int):
        started.append((n, unstick.is_set()))
        await asyncio.to_thread(unstick.wait)

    first, _, _ = await call.enqueue(1), await call.options(group=None).enqueue(2), await call.enqueue(3)
    working = asyncio.create_task(q.process(nothing, concurrency=3, until_idle=True))
    await q.wait_job(first, 20)
    await pass_sentinel(q)
    unstick.set()
    await working
    assert sorted(started) == [(1, False), (2, True), (3, True)]


@pytest.mark.parametrize("ending", ["returns", "raises", "times out"])
async def test_a_detached_task_holds_nothing(q, unstick, ending, caplog):
    detached = set()

    async def in_background():
        await asyncio.gather(asyncio.to_thread(unstick.wait))

    async def handler(job):
        if job.data:
            detached.add(task := asyncio.create_task(in_background()))
            task.add_done_callback(detached.discard)
            asyncio.create_task(forever(job)).cancel()
            await asyncio.sleep(100 if ending == "times out" else 0.05)
            assert ending == "returns"

    await add(q, data=True, group="g", timeout=0.3, retry_max=0)
    follower = await add(q, group="g")
    await q.process(handler, until_idle=True)
    assert ((await q.get_job(follower)).status, len(detached)) == ("completed", 1)
    assert "abandoned" not in caplog.text
    unstick.set()
    await asyncio.wait(detached)


async def fails():
    raise KeyError


@pytest.mark.parametrize(
    "wait",
    [
        lambda work: asyncio.gather(fails(), *work),
        lambda work: asyncio.wait([asyncio.create_task(each) for each in work]),
    ],
    ids=["gather", "wait"],
)
async def test_tasks_that_a_failed_handler_was_waiting_for_are_cancelled(q, wait, caplog):
    async def handler(job):
        if not job.retry_count:
            await wait([forever(job) for _ in range(30)])

    job = await add(q, timeout=0.3)
    await q.process(handler, until_idle=True)
    assert (await q.get_job(job)).status == "completed"
    assert "abandoned" not in caplog.text


async def test_a_failure_cancels_no_task_that_the_application_or_another_job_waits_for(q):
    shared, may_end = types.SimpleNamespace(), asyncio.Event()

    async def handler(job):
        if job.data == "starts":
            shared.background = application.create_task(may_end.wait())
            shared.download = asyncio.create_task(may_end.wait())
            await until(lambda: hasattr(shared, "joined"))
            raise KeyError
        shared.joined = await until(lambda: hasattr(shared, "download"))
        return await shared.download

    async with asyncio.TaskGroup() as application, q.worker(handler, concurrency=2):
        failing, joining = await add(q, data="starts", retry_max=0), await add(q, retry_max=0)
        await q.wait_job(failing, 20)
        may_end.set()
        assert (await q.wait_job(joining, 20)).result is True
    assert shared.background.result() is True


async def test_a_subprocess_that_jobs_share_holds_up_no_retry(q):
    shared = types.SimpleNamespace()

    async def start_once():
        shared.helper = await asyncio.create_subprocess_exec("cat", stdin=asyncio.subprocess.PIPE)

    async def handler(job):
        if not job.retry_count:
            await start_once()
            await forever(job)

    job = await add(q, timeout=1)
    await q.process(handler, until_idle=True)
    assert ((await q.get_job(job)).status, shared.helper.returncode) == ("completed", None)
    await shared.helper.communicate(b"\n")


async def test_at_the_cap_no_more_threads_are_started_and_health_fails(q, unstick):
    blocked = []

    @q.task(timeout=0.1, retry_max=0)
    def block():
        blocked.append(threading.get_ident())
        unstick.wait()

    await q.add_jobs([block.job() for _ in range(100)])
    async with q.worker(nothing, concurrency=20, grace=0) as worker:
        assert "abandoned" in (await until(worker.problems, 30))[0]
        await until(lambda: not worker.running, 30)
        await pass_sentinel(q)
        assert 20 <= len(blocked) < 40
        unstick.set()
        await counts(q, 0, status=["waiting", "active"])
        await until(lambda: not worker.problems())


async def test_handlers_that_fill_the_default_executor_delay_neither_the_queue_nor_each_other(q, url, unstick):
    async def handler(job):
        if job.data is not None:
            await asyncio.gather(*(asyncio.to_thread(unstick.wait) for _ in range(50)))
        await asyncio.to_thread(int)
        await job.update_progress(50)

    await add_many(q, 2)
    # Each call needs a new connection, which the driver makes through the default executor.
    async with Queue(q.name, with_options(url, maxIdleTimeMS=1)) as own, own.worker(handler, concurrency=3):
        try:
            await counts(q, 2, status="active")
            assert (await q.wait_job(await add(q), 20)).status == "completed"
        finally:
            unstick.set()


APP = """
import asyncio, contextlib, time
from jobqueue import Queue

q = Queue({name!r})


@q.task
async def in_a_thread():
    print("started")
    await asyncio.to_thread(time.sleep, 600)


@q.task
async def deaf():
    print("started")
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(600)


if __name__ == "__main__":
    asyncio.run(q.process(grace=0.2))
"""


@pytest.mark.parametrize("name", ["in_a_thread", "deaf"])
@pytest.mark.parametrize(
    "command", [("app.py",), ("jobqueue", "worker", "app:q", "--grace", "0.2")], ids=["run", "cli"]
)
async def test_the_process_exits_on_sigterm_and_the_job_then_runs_at_no_cost(q, spawn, tmp_path, name, command):
    (tmp_path / "app.py").write_text(APP.format(name=q.name))
    job = await add(q, name=name, retry_max=0, group="g")
    process = spawn(*command)
    await prints(process, "started")
    process.send_signal(signal.SIGTERM)
    assert "Traceback" not in await finishes(process, timeout=30)
    assert (await q.get_job(job)).status == "waiting"
    await q.process(nothing, until_idle=True)
    job = await q.get_job(job)
    assert (job.status, job.retry_count) == ("completed", 0)


async def test_a_thread_keeps_its_job_after_its_worker_has_stopped(q, unstick):
    started = []

    async def handler(job):
        started.append(job.id)
        await asyncio.to_thread(unstick.wait)

    job = await add(q)
    async with q.worker(handler, grace=0, lease=1):
        await until(lambda: started)
    async with q.worker(nothing, master_interval=0.2):
        await pass_sentinel(q, delay=4)  # A lease, and the reviewer's patience.
        assert (await q.get_job(job)).process_count == 1
        unstick.set()
        assert (await q.wait_job(job, 20)).status == "completed"
