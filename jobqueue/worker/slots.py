"""The attempts that are running: their count, and one timer for all their timeouts."""

import asyncio
import contextvars
import functools
import logging
import math
from collections import Counter
from collections.abc import Callable

from jobqueue.model.document import ACTIVE, Doc, split_lane
from jobqueue.model.errors import JobStopped
from jobqueue.model.outcomes import UNSTARTED, Outcome
from jobqueue.model.records import AttemptRecord
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import call_in
from jobqueue.store.ranges.board import Lease
from jobqueue.store.registry import COUNTERS
from jobqueue.store.store import Store
from jobqueue.telemetry import tracing
from jobqueue.worker.abandoned import AbandonedWork
from jobqueue.worker.attempt import Attempt, Workshop
from jobqueue.worker.children import Children
from jobqueue.worker.interception import Interception, intercept_anyio
from jobqueue.worker.routes import Routes
from jobqueue.worker.threads import Threads
from jobqueue.worker.writer import Writer

log = logging.getLogger("jobqueue")

Observer = Callable[[AttemptRecord], None]


class Slots:
    def __init__(
        self,
        store: Store,
        routes: Routes,
        writer: Writer,
        abandoned: AbandonedWork,
        context: contextvars.Context,
        observers: list[Observer],
        is_closing: Callable[[], bool],
    ) -> None:
        self.running: set[Attempt] = set()
        self.by_name: Counter[str | None] = Counter()
        self.totals: dict[str, float] = dict.fromkeys(COUNTERS, 0)
        self.on_free: Callable[[], None] = lambda: None
        self._loop = asyncio.get_running_loop()
        self._shop = Workshop(store, self._loop, Threads(), Children(self._loop), routes.arounds, self._end, is_closing)
        self._routes = routes
        self._writer = writer
        self._abandoned = abandoned
        self._interception = Interception.on_running_loop()
        self._context = context
        self._observers = observers
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    def start(self, docs: list[Doc], lease: Lease | None = None, stopped: bool = False) -> None:
        """Run claimed jobs, or with `stopped` hand them straight back."""
        shop, began, soonest = self._shop, monotonic(), math.inf
        shop.traced = tracing.is_configured()
        intercept_anyio()  # It may have been imported since.
        for doc in docs:
            name = doc.get("name")
            route = self._routes.get(name) or self._routes.get(split_lane(doc["lane"])[0])
            assert route is not None, "only accepted lanes are claimed"
            attempt = Attempt(shop, doc, route, began, lease)
            self.running.add(attempt)
            self._writer.held.add(attempt)
            if route.concurrency:
                self.by_name[name] += 1
            if stopped or not (doc["status"] == ACTIVE or attempt.is_hook):
                attempt.end(UNSTARTED)
            else:
                attempt.task = self._loop.create_task(attempt.run(), context=self._context.copy())
                if attempt.deadline < soonest:
                    soonest = attempt.deadline
        self._watch(soonest)

    def stop(self, reason: str, ids: set[str] | None = None) -> None:
        for attempt in list(self.running):
            if ids is None or (attempt.doc["_id"] in ids and not attempt.is_hook):
                attempt.stop(JobStopped(reason))

    def stop_dropped(self) -> None:
        """Stop memory-only jobs that are no longer there. The lease check does so for stored ones."""
        memory = self._shop.store.hub.memory
        ids = {each.doc["_id"] for each in self.running if each.doc.get("persistent") is False}
        self.stop("the queue was dropped", {job_id for job_id in ids if job_id not in memory})

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._interception.release()
        self._shop.threads.close()
        self._shop.children.close()

    def _watch(self, deadline: float) -> None:
        if deadline < self._timer_at:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_at = min(deadline, monotonic() + 3600)
            self._timer = self._loop.call_later(max(self._timer_at - monotonic(), 0.005), self._check_timeouts)

    def _check_timeouts(self) -> None:
        self._timer_at, now = math.inf, monotonic()
        for attempt in [attempt for attempt in self.running if attempt.deadline <= now]:
            attempt.time_out()
        self._watch(min((each.deadline for each in self.running if each.stop_reason is None), default=math.inf))

    def _end(self, attempt: Attempt, outcome: Outcome, error: BaseException | None) -> None:
        self.running.discard(attempt)
        doc = attempt.doc
        if attempt.left_running:
            self._abandoned.add(attempt, outcome, functools.partial(call_in, self._loop, self._let_go, doc.get("name")))
        elif self.by_name and (name := doc.get("name")) in self.by_name:
            self.by_name[name] -= 1
        if not attempt.is_hook and outcome is not UNSTARTED:
            self._count(doc, outcome, error, monotonic() - attempt.began)
        self._writer.put(attempt, outcome)
        self.on_free()

    def _let_go(self, name: str | None) -> None:
        if name in self.by_name:
            self.by_name[name] -= 1
        self.on_free()

    def _count(self, doc: Doc, outcome: Outcome, error: BaseException | None, ran: float) -> None:
        totals, waited = self.totals, max(doc["started"] - max(doc["due"], doc["created"]), 0)
        totals["attempts"] += 1
        totals["waited"] += waited
        totals["ran"] += ran
        if outcome.kind == "completed":
            totals["completed"] += 1
        elif outcome.kind != "cancelled" and outcome.error is not None:
            totals["failed"] += 1
            # The message is left out, as it may quote the job's data. The job holds it.
            log.warning("job %s (%s) %s with %s", doc["_id"], doc.get("name"), outcome.kind, outcome.error["type"])
        for observer in self._observers:
            try:
                observer(AttemptRecord(doc["_id"], doc.get("name"), outcome.kind, error, waited, ran))
            except Exception:
                log.exception("an observer of attempts raised")
