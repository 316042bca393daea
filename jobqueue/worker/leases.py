"""Renewing leases and noticing cancels, on the keeper's loop, where a handler that blocks cannot stop it."""

import asyncio
from collections import defaultdict

from jobqueue.model.document import ACTIVE
from jobqueue.model.errors import JobStopped
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.loop import Loop, OnError
from jobqueue.runtime.tasks import call_in
from jobqueue.store import claims
from jobqueue.store.ranges.leases import read_leases, write_down
from jobqueue.store.store import Store
from jobqueue.worker.attempt import ABANDON_AFTER, Attempt

_LOOK_EVERY = 0.4
QUICK = 0.1  # A job that ends sooner is never looked at here.


class Leases:
    """`claiming` holds the claims under way, by token: one whose reply is late may already hold its jobs.

    A claim from a range lists no ids there, as only the reply names them.
    """

    def __init__(
        self,
        store: Store,
        held: set[Attempt],
        claiming: dict[str, tuple[float, list[str]]],
        lease: float,
        worker_loop: asyncio.AbstractEventLoop,
        on_error: OnError,
    ) -> None:
        self.loop = Loop("renewing leases", self._step, on_error)
        self.loop.backoff.longest = 0.1  # It must be back before the reviewer's patience ends.
        self.worker_seen = monotonic()
        self._store = store
        self._held = held
        self._claiming = claiming
        self._lease = lease
        self._asked = monotonic()
        self._worker_loop = worker_loop
        self._timeout = min(max(lease / 3, 1), 5)

    def _see_worker(self) -> None:
        self.worker_seen = monotonic()

    async def _step(self) -> float:
        began = monotonic()
        self._excuse_blocked(began)
        call_in(self._worker_loop, self._see_worker)
        attempts = [each for each in list(self._held) if each.doc.get("persistent") is not False]
        slow = [each for each in attempts if began - each.began > QUICK and not each.ended]
        due = [each for each in attempts if began - each.renewed >= self._lease / 3]
        # Renewals and cancels go by the token on the job. An outcome that is on its way needs none.
        unwritten = {each.lease for each in (*slow, *due) if each.lease and not each.lease.written}
        await write_down(self._store, unwritten, self._timeout)
        await self._renew(attempts, began)
        await self._notice_losses(slow)
        return min(_LOOK_EVERY, self._lease / 6) - (monotonic() - began)

    def _excuse_blocked(self, now: float) -> None:
        """The time for which one handler blocks the loop does not count towards the timeouts of the others."""
        asked, self._asked = self._asked, now
        if self.worker_seen < asked and (task := asyncio.current_task(self._worker_loop)) is not None:
            running = [each for each in list(self._held) if not each.ended]
            # Past its own timeout it may never return, and then the others must be free to move to another worker.
            if any(each.task is task and now < each.deadline + ABANDON_AFTER for each in running):
                for each in running:
                    if each.task is not task:
                        each.deadline += now - asked

    async def _renew(self, attempts: list[Attempt], now: float) -> None:
        # While the worker's loop answers, it ends attempts itself. If it hangs, a timeout ends the lease.
        answering = now - self.worker_seen < ABANDON_AFTER + self._timeout
        # A finished job's outcome waits for that loop, and so for whichever handler is blocking it.
        last = max((each.deadline for each in attempts if not each.ended), default=0)
        due = [
            each
            for each in attempts
            if now - each.renewed >= self._lease / 3
            and (answering or now < max(each.deadline, last if each.ended else 0) + ABANDON_AFTER)
        ]
        ids: dict[str, list[str]] = defaultdict(list)
        for attempt in due:
            ids[attempt.token].append(attempt.doc["_id"])
        for token, (since, claimed) in list(self._claiming.items()):
            if answering and now - since >= self._lease / 3:
                ids[token] += claimed or await self._leased_under(token)
        if ids:
            await claims.renew(self._store, ids, self._lease, self._timeout)
            for attempt in due:
                attempt.renewed = now

    async def _leased_under(self, token: str) -> list[str]:
        durable = await read_leases(self._store, durable=True, timeout=self._timeout)
        leases = [lease for lease in durable if lease.token == token]
        await write_down(self._store, leases, self._timeout)
        return [job_id for lease in leases for job_id in lease.ids]

    async def _notice_losses(self, attempts: list[Attempt]) -> None:
        if attempts:
            docs = await claims.holders(self._store, [each.doc["_id"] for each in attempts], self._timeout)
            for attempt in attempts:
                doc = docs.get(attempt.doc["_id"], {})
                if doc.get("token") != attempt.token:
                    attempt.stop(JobStopped("the job is gone, or was taken over after its lease ended"))
                elif doc.get("status") != ACTIVE and not attempt.is_hook:
                    attempt.stop(JobStopped("the job was cancelled"))
