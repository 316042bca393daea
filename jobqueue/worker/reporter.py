"""The database calls that a handler makes through its job. They wait out an outage rather than fail the job."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from jobqueue.model import reports
from jobqueue.model.change import Change
from jobqueue.model.document import ACTIVE, HOOK, Doc, option
from jobqueue.model.errors import DatabaseRefused, JobStopped, QueueUnavailable
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.loop import Backoff
from jobqueue.runtime.tasks import spawn
from jobqueue.store import claims, queries
from jobqueue.store.failures import ONE_DOCUMENT
from jobqueue.store.ranges.board import Lease
from jobqueue.store.ranges.leases import write_down_once
from jobqueue.store.store import Store

T = TypeVar("T")

_HELD_UP_AFTER = 1.0


class Holder(Protocol):
    doc: Doc
    token: str
    deadline: float
    lease: Lease | None

    def check_running(self) -> None: ...

    def stop(self, reason: Exception) -> None: ...


class Reporter:
    def __init__(self, store: Store, attempt: Holder) -> None:
        self._store = store
        self._attempt = attempt
        self._in_turn = asyncio.Lock()
        self._writing_since = math.inf

    def is_held_up(self) -> bool:
        return monotonic() - self._writing_since > _HELD_UP_AFTER

    async def report(self, kind: str, *values: object) -> None:
        async with self._in_turn:
            await self.write(kind, reports.report(self._attempt.doc, self._store.clock.now(), kind, *values))

    async def write(self, kind: str, change: Change) -> None:
        attempt, store = self._attempt, self._store
        doc, job_id = attempt.doc, attempt.doc["_id"]
        if change.log is not None:
            change.log["date"] = store.clock.now()
        event, change.event = change.event, ""
        if option(doc, "persistent"):
            if (lease := attempt.lease) and not lease.written:
                await self._patiently(lambda: write_down_once(store, lease))
            number = doc["reports"] = doc.get("reports", 0) + 1
            held = await self._patiently(lambda: claims.report(store, doc, change, event, number))
        else:
            attempt.check_running()
            held = bool(store.hub.memory.apply([job_id], lambda now: change if self._holds(now) else None))
        if not held:
            attempt.stop(lost := JobStopped("the job was cancelled, or taken over after its lease ended"))
            raise lost
        change.apply(doc)
        if kind == "touch":
            attempt.deadline = monotonic() + (option(doc, "timeout") or math.inf)
        elif event:
            store.hub.emit(event, job_id, doc["progress"])

    async def parents(self, doc: Doc) -> list[Doc]:
        return await self._patiently(lambda: queries.parents_of(self._store, doc)) if "parents" in doc else []

    def _holds(self, doc: Doc) -> bool:
        return bool(doc.get("token") == self._attempt.token and (doc["status"] == ACTIVE or doc["gate"] == HOOK))

    async def _patiently(self, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        attempt, backoff = self._attempt, Backoff("a handler's write to its job")
        deadline = attempt.deadline
        self._writing_since = began = monotonic()
        try:
            while True:
                attempt.check_running()
                try:
                    return await spawn(call())
                except (QueueUnavailable, DatabaseRefused) as error:
                    if isinstance(error, DatabaseRefused) and error.code in ONE_DOCUMENT:
                        raise
                    await backoff.after(error)
        finally:
            self._writing_since = math.inf
            if (waited := monotonic() - began) > _HELD_UP_AFTER:
                attempt.deadline = deadline + waited  # The timeout does not count an outage.
