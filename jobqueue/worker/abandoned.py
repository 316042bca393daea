"""Work that goes on after its attempt has ended. Its job keeps its lease and locks until it ends, or this process does.

That may be after the worker has stopped, so the keeper's loop looks after it.
"""

import asyncio
import atexit
import concurrent.futures
import contextlib
import contextvars
import logging
import time
from collections.abc import Callable

from jobqueue.model import attempts
from jobqueue.model.document import QUEUED, Doc
from jobqueue.model.errors import JobQueueError
from jobqueue.model.outcomes import Outcome
from jobqueue.runtime.background import keeper
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.fork import after_fork
from jobqueue.runtime.loop import Backoff
from jobqueue.store import claims
from jobqueue.store.backend import Backend
from jobqueue.store.ranges.leases import write_down_once
from jobqueue.store.settle import settle
from jobqueue.worker.attempt import Attempt

log = logging.getLogger("jobqueue")

LEAST_CAP = 20
_LOOK_EVERY = 0.05
_BURST = 3.0  # Many attempts that fail together may each leave a short call behind.
_IDLE_AFTER = 30.0
_UNHEALTHY_AFTER = 300.0
_EXIT_PATIENCE = 2.0


class Abandoned:
    def __init__(self, backend: Backend, attempt: Attempt, outcome: Outcome, lease: float) -> None:
        self.attempt = attempt
        self.since = monotonic()
        self._backend = backend
        self._outcome = outcome
        self._lease = lease
        self._doc: Doc = {name: value for name, value in attempt.doc.items() if name != "data"}
        self._exiting = False
        self._writing = asyncio.Lock()
        self._stored = self._doc.get("persistent") is not False
        ending = attempts.conclude(self._doc, attempt.token, outcome, time.time())
        runs_again = ending is not None and ending.set.get("status") in QUEUED
        self.holds_up_jobs = runs_again or not self._doc.keys().isdisjoint(("holds", "solo", "seats", "key"))

    @property
    def running(self) -> bool:
        return any(is_running() for is_running in self.attempt.left_running)

    async def keep(self) -> None:
        backoff, renewed = Backoff("keeping the job of an abandoned handler"), 0.0
        while self.running:
            if self._stored and not self._exiting and monotonic() - renewed >= self._lease / 3:
                try:
                    async with self._writing:
                        await self._renew()
                except JobQueueError as error:
                    await backoff.after(error)
                else:
                    renewed = monotonic()
            await asyncio.sleep(_LOOK_EVERY)
        until = monotonic() + self._lease  # Then the reviewer lets go of the job.
        while monotonic() < until:
            try:
                return await self._release()
            except JobQueueError as error:
                await backoff.after(error)

    async def end_lease(self) -> None:
        self._exiting = True
        if self._stored:
            async with self._writing:
                store = await self._backend.store()
                await claims.end_lease(store, self._doc["_id"], self.attempt.token, _EXIT_PATIENCE)

    async def _renew(self) -> None:
        store, attempt = await self._backend.store(), self.attempt
        if attempt.lease is not None:
            await write_down_once(store, attempt.lease)
        await claims.renew(store, {attempt.token: [self._doc["_id"]]}, self._lease, max(self._lease / 3, 1))

    async def _release(self) -> None:
        job_id, token = self._doc["_id"], self.attempt.token
        if not self._stored:
            self._backend.hub.memory.apply(
                [job_id], lambda doc: attempts.conclude(doc, token, self._outcome, time.time())
            )
            return
        store = await self._backend.store()
        await settle(store, await claims.conclude(store, {job_id: (dict(self._doc), token, self._outcome)}))


_in_process: set[Abandoned] = set()
after_fork(_in_process.clear)


class AbandonedWork:
    """One worker's. The cap counts that of the whole process, whose threads and files it uses up."""

    def __init__(self, backend: Backend, lease: float, slots: Callable[[], int]) -> None:
        self._backend = backend
        self._lease = lease
        self._slots = slots
        self._mine: set[Abandoned] = set()

    def add(self, attempt: Attempt, outcome: Outcome, on_release: Callable[[], None]) -> None:
        """`on_release` is called on the keeper's loop."""
        doc, work = attempt.doc, Abandoned(self._backend, attempt, outcome, self._lease)
        log.error("work of job %s (%s) outlasts its attempt, and is abandoned", doc["_id"], doc.get("name"))
        self._mine.add(work)
        _in_process.add(work)

        async def keep() -> None:
            try:
                await work.keep()
            finally:
                self._mine.discard(work)
                _in_process.discard(work)
                on_release()

        contextvars.Context().run(keeper.submit, keep())

    def is_at_cap(self, older_than: float = 0) -> bool:
        cap = max(self._slots(), LEAST_CAP)
        return (
            len(_in_process) >= cap and sum(monotonic() - each.since >= older_than for each in list(_in_process)) >= cap
        )

    def has(self, name: str | None) -> bool:
        return any(each.attempt.doc.get("name") == name for each in list(self._mine))

    def is_worth_waiting_for(self) -> bool:
        """For a worker that would stop for want of work."""
        recent = [each for each in list(self._mine) if monotonic() - each.since < _IDLE_AFTER]
        return bool(recent) and (self.is_at_cap() or any(each.holds_up_jobs for each in recent))

    def problems(self) -> list[str]:
        found = [
            f"the abandoned handler of job {each.attempt.doc['_id']} holds up its retry, group, key or limit"
            for each in list(self._mine)
            if each.holds_up_jobs and monotonic() - each.since > _UNHEALTHY_AFTER
        ]
        return ["too many abandoned handlers are still running"] * self.is_at_cap(_BURST) + found

    async def stop(self) -> None:
        """End what can be ended, and let go of those jobs."""
        for each in list(self._mine):
            each.attempt.kill()
        until = monotonic() + _EXIT_PATIENCE
        while self._mine and monotonic() < until:
            await asyncio.sleep(0.01)
            if all(each.running for each in list(self._mine)):
                return


@atexit.register
def _end_leases() -> None:
    """The reviewer waits a moment for a renewal, and by then this process has gone."""
    with contextlib.suppress(RuntimeError):
        concurrent.futures.wait([keeper.submit(each.end_lease()) for each in list(_in_process)], _EXIT_PATIENCE)
