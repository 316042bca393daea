"""What a worker knows of the queue between reads: where ready jobs stand, the next deadline, the settings."""

import heapq
import math
from collections.abc import Callable

from jobqueue.model.document import ENDED, READY, TIME, Doc
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import together
from jobqueue.store import promote
from jobqueue.store.feed import work_feed
from jobqueue.store.hub import IN_DOUBT
from jobqueue.store.ranges.leases import write_down_all
from jobqueue.store.scanner import Scanner
from jobqueue.store.settings import read_settings
from jobqueue.store.store import Store
from jobqueue.worker.admission import Admission

BRISK_POLL = 0.5
_PROMOTE_AT_ONCE = 1000
_PROMOTE_FOR = 0.15
_SURVEY_SHARE = 20  # A busy worker spends at most one part in this many on surveys that could wait.


class Outlook:
    def __init__(
        self, store: Store, admission: Admission, poll: float, wake: Callable[[], None], repair: Callable[[], None]
    ) -> None:
        self.scanner = Scanner(store)
        self.feed = work_feed(store, self._on_foreign_job, self._on_foreign_meta, self._on_gap)
        self._hooks_due = [-math.inf]  # A heap of the instants at which an `on_cancel` may be owed.
        self.settings_stale = True
        self.on_poll: Callable[[], None] = repair
        self._store = store
        self._admission = admission
        self._poll = poll
        self._wake = wake
        self._repair = repair
        self._due = math.inf
        self._lanes_stale = False
        self._surveyed_at = self._polled_at = -math.inf
        self._survey_cost = 0.0

    def distrust(self) -> None:
        """Read everything afresh at the next step."""
        self._polled_at = -math.inf

    def note(self, docs: list[Doc]) -> None:
        """Learn from jobs that have just been written."""
        news = False
        for doc in docs:
            gate = doc.get("gate")
            if gate == READY:
                if not self.scanner.note(doc, is_new="created" in doc and "rev" not in doc):
                    self._lanes_stale = True
            elif gate == ENDED:
                self.expect_hooks(at if isinstance(at := doc.get("hook_at"), float) else -math.inf)
            elif gate != TIME:
                continue
            news = True
            if gate != ENDED and "at" in doc:
                self._due = min(self._due, doc["at"] if isinstance(doc["at"], int | float) else 0)
        if news:
            self._wake()

    def expect_hooks(self, at: float = -math.inf) -> None:
        if at not in self._hooks_due[:1]:
            heapq.heappush(self._hooks_due, at)

    def take_hooks_due(self) -> bool:
        """Whether it is time to look for hooks. After this it is not, until `expect_hooks`."""
        due = False
        while self._hooks_due and self._hooks_due[0] <= self._store.clock.now():
            heapq.heappop(self._hooks_due)
            due = True
        return due

    def on_meta(self, key: str) -> None:
        if key == IN_DOUBT:
            self.distrust()
            self._wake()
        elif key.startswith("config:"):
            self.settings_stale = True
            self._wake()

    def seconds_to_next(self) -> float:
        if self._lanes_stale or self.settings_stale:
            return 0
        due = min([self._due, *self._hooks_due[:1]])
        return min(self._polled_at + self._poll_interval() - monotonic(), due - self._store.clock.now())

    async def refresh(self, was_full_for: float) -> None:
        """Read what may have changed, and move on the jobs whose time has come."""
        now = monotonic()
        affordable = now - self._surveyed_at >= _SURVEY_SHARE * self._survey_cost
        if now - self._polled_at >= self._poll_interval():
            self._polled_at = now
            await self._store.open()
            await self._survey()
            self.on_poll()
        elif was_full_for > max(0.02, 3 * self._survey_cost) or (affordable and not self.feed.prompt):
            # Next to a job that took this long, a survey is cheap, and it sees adds whose news is on its way.
            await self._survey()
        elif (self._lanes_stale and self.scanner.floors.exhausted) or (
            affordable and (self._lanes_stale or self.scanner.contention)
        ):
            await self._survey(lanes_only=True)
        if self.settings_stale:
            await self.read_settings()
        # Jobs that fall due together should compete by priority, but a flood of them must not stop all starts.
        until = monotonic() + _PROMOTE_FOR
        due_by = self._store.clock.now()
        while self._due <= due_by and monotonic() < until:
            since, self._due = self._due, math.inf
            following = await promote.promote(self._store, since, _PROMOTE_AT_ONCE)
            self._due = min(self._due, following)

    def _poll_interval(self) -> float:
        return self._poll if self.feed.prompt else min(self._poll, BRISK_POLL)

    async def _survey(self, lanes_only: bool = False) -> None:
        began = monotonic()
        self._lanes_stale = False
        if lanes_only:
            await self.scanner.survey()
        else:
            self._due = math.inf
            self.expect_hooks()
            deadlines = promote.earliest(self._store, promote.TIMED)
            found, _, _ = await together(deadlines, self.scanner.survey(), self.read_settings())
            self._due = min([self._due, *found.values()])
        self._surveyed_at = monotonic()
        self._survey_cost = min(self._surveyed_at - began, 0.05)

    async def read_settings(self) -> None:
        self.settings_stale = False
        settings = await read_settings(self._store)
        if settings.limits and settings.limits != self._admission.settings.limits:
            await write_down_all(self._store)  # Seats are counted on the jobs, and those that are running count too.
        self._admission.update(settings)
        await self._store.prepare()  # Sets the queue up again after a drop.

    def _on_foreign_job(self, doc: Doc) -> None:
        if "todo" in doc and "origin" not in doc:
            self._repair()
        self.note([doc])

    def _on_foreign_meta(self, key: str) -> None:
        self._store.hub.publish("meta", key)

    def _on_gap(self) -> None:
        self.distrust()
        self._repair()
        self._store.hub.publish("meta", "schedule:")
        self._wake()
