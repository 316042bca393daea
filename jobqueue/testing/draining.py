"""Running everything that is queued, with a real worker and without the waiting."""

import asyncio
import time
from collections import Counter
from datetime import datetime, timedelta
from typing import Unpack

from jobqueue.model.document import QUEUED, RUN, Doc
from jobqueue.model.errors import InvalidConfig, JobFailed, JobQueueError
from jobqueue.model.job import Job
from jobqueue.model.records import AttemptRecord
from jobqueue.queue import Queue
from jobqueue.runtime import event_loops
from jobqueue.sync import SyncQueue
from jobqueue.testing.swapping import as_async
from jobqueue.worker.config import Handler, WorkerOptions, configure
from jobqueue.worker.routes import Routes
from jobqueue.worker.worker import Worker

MOST_RESCHEDULES = 20
_TOGETHER = timedelta(seconds=1)


async def drain(
    queue: Queue | SyncQueue,
    handler: Handler | None = None,
    *,
    raise_errors: bool = True,
    max_attempts: int | None = None,
    **options: Unpack[WorkerOptions],
) -> list[AttemptRecord]:
    """Run the queued jobs and those that they add, skipping delays. Returns the attempts in the order they ended.

    The first failure stops it and is raised, unless `raise_errors` is false: then retries run too. A job that
    repeats without end runs once. `options` are those of `Queue.process`.
    """
    queue = as_async(queue)
    if max_attempts is None:
        max_attempts = 1000 + 10 * await queue.count_jobs(status=QUEUED)
    return await _Drain(queue, handler, {**options, "until_idle": True}, raise_errors, max_attempts).run()


def drain_sync(
    queue: Queue | SyncQueue,
    handler: Handler | None = None,
    *,
    raise_errors: bool = True,
    max_attempts: int | None = None,
    **options: Unpack[WorkerOptions],
) -> list[AttemptRecord]:
    """`drain` for tests that block."""
    if asyncio._get_running_loop() is not None:
        raise InvalidConfig("drain_sync would block the running event loop; use `await drain(...)`")
    return event_loops.run(drain(queue, handler, raise_errors=raise_errors, max_attempts=max_attempts, **options))


class _Drain:
    """Each round runs a worker until it is idle, and then brings the next delayed jobs forward."""

    def __init__(
        self, queue: Queue, handler: Handler | None, options: WorkerOptions, raise_errors: bool, most: int
    ) -> None:
        self._queue = queue
        self._handler = handler
        self._options = options
        self._raise_errors = raise_errors
        self._most = most
        self._routes = Routes(queue._shared.registry, configure(handler, options))
        self._attempts: list[AttemptRecord] = []
        self._failure: AttemptRecord | None = None
        self._endless: dict[str, int] = {}  # By id, the `repeat_count` of the one run that it gets.
        self._reschedules: Counter[str] = Counter()
        self._suspects: set[str] = set()  # Jobs that may have had their turn. They end the round.
        self._parked: dict[str, datetime | None] = {}  # By id, when it is really due.

    async def run(self) -> list[AttemptRecord]:
        unsubscribe = self._queue._backend.hub.subscribe("jobs", self._note_endless)
        try:
            while True:
                began = (await self._queue._backend.store()).clock.now(), time.time()
                await self._work()
                await self._raise_if_failed()
                if not await self._park_suspects() and not await self._skip_delay(*began):
                    return self._attempts
        finally:
            unsubscribe()
            for job_id, due in self._parked.items():
                await self._queue.update_jobs([job_id], run_at=due)

    async def _work(self) -> None:
        worker = self._queue.worker(self._handler, **self._options)
        worker.observe(lambda attempt: self._on_attempt(worker, attempt))
        async with worker:
            await worker.wait()

    def _note_endless(self, docs: list[Doc]) -> None:
        for doc in docs:
            if doc.get("repeat") is True and doc.get("gate") == RUN:
                self._endless.setdefault(doc["_id"], doc.get("repeat_count", 0))

    def _on_attempt(self, worker: Worker, attempt: AttemptRecord) -> None:
        # Called before the outcome is stored, so stopping here keeps the job from being claimed again.
        self._attempts.append(attempt)
        self._reschedules[attempt.job_id] += attempt.outcome == "rescheduled"
        if self._raise_errors and attempt.outcome in ("failed", "terminated"):
            self._failure = self._failure or attempt
        if attempt.job_id in self._endless or self._reschedules[attempt.job_id] >= MOST_RESCHEDULES:
            self._suspects.add(attempt.job_id)
        if self._failure or self._suspects or len(self._attempts) > self._most:
            worker.stop()

    async def _raise_if_failed(self) -> None:
        if failure := self._failure:
            if failure.error is not None:
                raise failure.error
            job = await self._queue.get_job(failure.job_id)  # A result that cannot be stored, say.
            raise JobFailed(f"job {failure.job_id} {failure.outcome}" + (f": {job.error}" if job else ""))
        if len(self._attempts) > self._most:
            raise JobQueueError(
                f"drain gave up after {self._most} attempts, as jobs keep coming (the last was named "
                f"{self._attempts[-1].name!r}); if they do end, pass a higher max_attempts"
            )

    async def _park_suspects(self) -> bool:
        """Put off the jobs that have had their turn. Returns whether the round was cut short."""
        suspects, self._suspects = self._suspects, set()
        for job_id in suspects:
            job = await self._queue.get_job(job_id)
            if job is not None and job.status in QUEUED and self._had_its_turn(job):
                self._parked[job_id] = job.date_enable
                await self._queue.update_jobs([job_id], delay="365d")
        return bool(suspects)

    def _had_its_turn(self, job: Job) -> bool:
        repeated = job.repeat_count > self._endless.get(job.id, job.repeat_count)
        return repeated or self._reschedules[job.id] >= MOST_RESCHEDULES

    async def _skip_delay(self, since: float, since_here: float) -> bool:
        """Make the jobs due that would be so next. Returns whether there were any.

        One that fell due by itself `since` the round began counts too: the worker may just have missed it.
        Memory-only jobs go by this host's clock, which a test may have frozen.
        """
        delayed = {
            job.id: job.date_enable
            async for job in self._queue.iter_jobs(status=QUEUED)
            if job.date_enable and job.date_enable.timestamp() > (since if job.persistent else since_here)
            if job.id not in self._parked and self._routes.get(job.name)
        }
        if delayed:
            until = min(delayed.values()) + _TOGETHER
            await self._queue.run_now([job_id for job_id, due in delayed.items() if due <= until])
        return bool(delayed)
