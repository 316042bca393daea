"""The blocking interface."""

import inspect
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobqueue import InvalidConfig, JobNotFound, Queue, QueueUnavailable, SyncQueue
from tests.faults.helpers import with_options
from tests.support.waiting import until_sync
from tests.worker.helpers import nothing, run


@pytest.fixture
def blocking(queue_name, url):
    with SyncQueue(queue_name, url) as queue:
        yield queue
        queue.drop()


def test_it_has_every_method_of_queue_with_the_same_parameters():
    for name, method in inspect.getmembers(Queue, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            twin = getattr(SyncQueue, name)
            assert list(inspect.signature(twin).parameters) == list(inspect.signature(method).parameters), name
            assert not inspect.iscoroutinefunction(twin), name


@pytest.mark.core
def test_many_threads_add_and_wait_at_once(blocking):
    def round_trip(number):
        return blocking.wait_job(blocking.add_job(blocking.create_job(data=number)), timeout=30).result

    with blocking.worker(lambda job: job.data * 2, concurrency=8), ThreadPoolExecutor(16) as pool:
        assert list(pool.map(round_trip, range(160))) == list(range(0, 320, 2))
    assert len(list(blocking.iter_jobs(status="completed"))) == 160


def test_errors_reach_the_caller(blocking):
    with pytest.raises(JobNotFound):
        blocking.wait_job("unknown")
    with pytest.raises(TimeoutError):
        blocking.wait_job(blocking.add_job(blocking.create_job()), timeout=0.05)


def test_handlers_and_callbacks_can_call_the_queue(blocking):
    results = []
    blocking.on("completed", lambda event: results.append(blocking.get_job(event.job_id).data))
    blocking.add_job(blocking.create_job(data=2))
    blocking.process(
        lambda job: job.data and blocking.add_job(blocking.create_job(data=job.data - 1)).id, until_idle=True
    )
    until_sync(lambda: results == [2, 1, 0])


def test_events_are_an_iterator(blocking):
    events = blocking.events()
    job = blocking.add_job(blocking.create_job())
    blocking.cancel_job(job)
    assert [(next(events).type), next(events).type] == ["added", "cancelled"]


def test_another_thread_stops_process(blocking):
    thread = threading.Thread(target=blocking.process, args=[nothing], daemon=True)
    thread.start()
    blocking.wait_job(blocking.add_job(blocking.create_job()), timeout=20)
    blocking.stop()
    until_sync(lambda: not thread.is_alive())


async def test_the_twin_works_on_a_running_loop_but_refuses_to_process_there(q):
    job = await run(q, nothing)
    assert q.sync.get_job(job.id).status == "completed"
    with pytest.raises(InvalidConfig, match="block"):
        q.sync.process(nothing)


def test_a_call_has_a_deadline_even_if_the_background_loop_is_stuck(blocking, url):
    stuck, released = threading.Event(), threading.Event()
    job = blocking.add_job(blocking.create_job())
    with SyncQueue(blocking.name, with_options(url, timeoutMS=100)) as hasty, ThreadPoolExecutor(1) as pool:
        pool.submit(blocking.cancel_job, job, on_progress=lambda count: (stuck.set(), released.wait(30)))
        try:
            assert stuck.wait(10)
            with pytest.raises(QueueUnavailable, match="no answer within"):
                hasty.get_job(job)
        finally:
            released.set()


@pytest.mark.timeout(30)
def test_a_callback_can_neither_end_the_background_loop_nor_wait_for_it(blocking):
    first, second = blocking.add_jobs([blocking.create_job(), blocking.create_job()])
    with pytest.raises(SystemExit):
        blocking.cancel_job(first, on_progress=sys.exit)
    with pytest.raises(InvalidConfig, match="wait for itself"):
        blocking.cancel_job(second, on_progress=lambda count: blocking.summary())
    assert blocking.count_jobs(status="cancelled") == 2
