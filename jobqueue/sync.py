"""`SyncQueue`: `Queue`'s methods, run on a background loop and waited for. It has no queue logic of its own."""

import asyncio
import concurrent.futures
import contextlib
import inspect
import math
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from functools import cached_property, partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast, overload

from jobqueue.client.events import Callback, EventStream, logged
from jobqueue.client.shared import Shared
from jobqueue.model.durations import to_seconds
from jobqueue.model.errors import InvalidConfig
from jobqueue.model.job import Job, SyncJob
from jobqueue.model.outcomes import Duration
from jobqueue.model.records import Event
from jobqueue.queue import Queue
from jobqueue.runtime import event_loops
from jobqueue.runtime.background import blocking_calls
from jobqueue.runtime.executors import SerialExecutor
from jobqueue.runtime.fork import reset_after_fork
from jobqueue.runtime.tasks import resolve
from jobqueue.task import SyncTask, SyncTaskDecorator, TaskDecorator
from jobqueue.worker.config import Handler, WorkerOptions, checked, taking
from jobqueue.worker.worker import Worker

P = ParamSpec("P")
R = TypeVar("R")


class _QueueOfSyncJobs(Queue):
    _job_type = SyncJob


@overload
def _blocking(
    method: Callable[Concatenate[Queue, P], Coroutine[Any, Any, Job]], *, bounded: bool = True
) -> Callable[Concatenate["SyncQueue", P], SyncJob]: ...
@overload
def _blocking(
    method: Callable[Concatenate[Queue, P], Coroutine[Any, Any, list[Job]]], *, bounded: bool = True
) -> Callable[Concatenate["SyncQueue", P], list[SyncJob]]: ...
@overload
def _blocking(
    method: Callable[Concatenate[Queue, P], Coroutine[Any, Any, R]], *, bounded: bool = True
) -> Callable[Concatenate["SyncQueue", P], R]: ...
def _blocking(method: Any, *, bounded: bool = True) -> Any:
    """A call has a deadline, unless its work grows with the queue or with its arguments."""

    @wraps(method)
    def call(self: "SyncQueue", /, *args: Any, **kwargs: Any) -> Any:
        return blocking_calls.block(method(self._queue, *args, **kwargs), self._timeout if bounded else math.inf)

    return call


def _direct(method: Callable[Concatenate[Queue, P], R]) -> Callable[Concatenate["SyncQueue", P], R]:
    @wraps(method)
    def call(self: "SyncQueue", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return method(self._queue, *args, **kwargs)

    return call


def _iterate(items: AsyncIterator[R], timeout: float = math.inf) -> Iterator[R]:
    async def take() -> list[R]:
        async for item in items:
            return [item]
        return []

    while taken := blocking_calls.block(take(), timeout):
        yield taken[0]


def _run_here(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    if asyncio._get_running_loop() is not None:
        raise InvalidConfig("this call would block the running event loop; await the method of a Queue instead")
    event_loops.run(work())


class SyncQueue:
    """A `Queue` whose methods block. Safe across threads."""

    def __init__(
        self,
        name: str = "default",
        url: str | None = None,
        *,
        client: Any = None,
        database: str | None = None,
        job_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._join(Queue(name, url, client=client, database=database, job_options=job_options)._shared)

    @classmethod
    def _of(cls, shared: Shared) -> Self:
        twin = object.__new__(cls)
        twin._join(shared)
        return twin

    def _join(self, shared: Shared) -> None:
        self._queue: Queue = _QueueOfSyncJobs._of(shared)
        self._queue.__dict__["sync"] = self
        self._new_callback_thread()
        reset_after_fork(self, SyncQueue._new_callback_thread)

    def _new_callback_thread(self) -> None:
        # Callbacks get a thread of their own, in which they are free to call this queue.
        self._callbacks = SerialExecutor("jobqueue-events")

    @property
    def _timeout(self) -> float:
        return self._queue._backend.call_timeout

    @property
    def name(self) -> str:
        return self._queue.name

    @property
    def sync(self) -> Self:
        return self

    @cached_property
    def aio(self) -> Queue:
        """This queue, with methods that are awaited."""
        return Queue._of(self._queue._shared)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<SyncQueue {self.name!r}>"

    create_job = _direct(Queue.create_job)
    around = _direct(Queue.around)
    provide = _direct(Queue.provide)
    withdraw = _direct(Queue.withdraw)

    add_job = _blocking(Queue.add_job)
    add_jobs = _blocking(Queue.add_jobs, bounded=False)
    get_job = _blocking(Queue.get_job)
    find_jobs = _blocking(Queue.find_jobs)
    count_jobs = _blocking(Queue.count_jobs)
    count_by = _blocking(Queue.count_by)
    summary = _blocking(Queue.summary)
    dependants = _blocking(Queue.dependants)
    update_job = _blocking(Queue.update_job)
    update_jobs = _blocking(Queue.update_jobs, bounded=False)
    cancel_job = _blocking(Queue.cancel_job, bounded=False)
    terminate_job = _blocking(Queue.terminate_job, bounded=False)
    reanimate_job = _blocking(Queue.reanimate_job, bounded=False)
    run_now = _blocking(Queue.run_now, bounded=False)
    remove_job = _blocking(Queue.remove_job, bounded=False)
    pause = _blocking(Queue.pause)
    resume = _blocking(Queue.resume)
    paused = _blocking(Queue.paused)
    set_limit = _blocking(Queue.set_limit)
    limits = _blocking(Queue.limits)
    schedule = _blocking(Queue.schedule)
    unschedule = _blocking(Queue.unschedule)
    schedules = _blocking(Queue.schedules)
    review = _blocking(Queue.review, bounded=False)
    drop = _blocking(Queue.drop)
    queues = _blocking(Queue.queues)
    workers = _blocking(Queue.workers)
    lanes = _blocking(Queue.lanes)
    held_groups = _blocking(Queue.held_groups)
    activity = _blocking(Queue.activity)
    server_info = _blocking(Queue.server_info)
    close = _blocking(Queue.close, bounded=False)

    def sibling(self, name: str) -> "SyncQueue":
        return self._queue.sibling(name).sync

    def iter_jobs(self, **filter: Any) -> Iterator[Job]:
        return _iterate(self._queue.iter_jobs(**filter), self._timeout)

    def wait_job(self, job: Job | str, timeout: Duration | None = None) -> SyncJob:
        """The job once it has finished. Raises `TimeoutError`, or `JobNotFound` if there is none."""
        longest = math.inf if timeout is None else to_seconds(timeout, "timeout") + self._timeout
        return cast(SyncJob, blocking_calls.block(self._queue.wait_job(job, timeout), longest))

    def on(self, event: str, callback: Callback) -> Callable[[], None]:
        """Callbacks run one at a time, in a thread."""
        checked("callback", callback, taking("event"))

        def run(happened: Event) -> None:
            with logged(happened):
                if inspect.isawaitable(pending := callback(happened)):
                    event_loops.run(resolve(pending))

        async def listen() -> Callable[[], None]:
            stop = self._queue.on(event, lambda happened: self._callbacks.submit(partial(run, happened)))
            await self._queue._listeners.ready()
            return stop

        return blocking_calls.block(listen(), self._timeout)

    def events(self) -> Iterator[Event]:
        async def listen() -> EventStream:
            return await self._queue.events().__aenter__()

        return _iterate(blocking_calls.block(listen(), self._timeout))

    @overload
    def task(self, function: Callable[P, R], /) -> SyncTask[P, R]: ...

    @overload
    def task(self, /, **options: Any) -> SyncTaskDecorator: ...

    def task(self, function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
        decorator = SyncTaskDecorator(TaskDecorator(self._queue, options))
        return decorator if function is None else decorator(function)

    def process(self, handler: Handler | None = None, **options: Unpack[WorkerOptions]) -> None:
        _run_here(lambda: self._queue.process(handler, **options))

    def run_reviewer(self, *, interval: Duration = 5, lease: Duration = 15) -> None:
        _run_here(lambda: self._queue.run_reviewer(interval=interval, lease=lease))

    @contextlib.contextmanager
    def worker(self, handler: Handler | None = None, **options: Unpack[WorkerOptions]) -> Iterator[Worker]:
        """A worker that runs in a thread of its own within `with`."""
        worker = self._queue.worker(handler, **options)
        started: concurrent.futures.Future[None] = concurrent.futures.Future()

        async def run() -> None:
            try:
                await worker.__aenter__()
            except BaseException as error:
                started.set_exception(error)
            else:
                started.set_result(None)
                await worker.wait()

        thread = threading.Thread(target=lambda: event_loops.run(run()), name="jobqueue-worker", daemon=True)
        thread.start()
        try:
            started.result()
            yield worker
        finally:
            worker.stop()
            thread.join()

    def stop(self, grace: Duration | None = None) -> None:
        self._queue.stop(grace)
