"""The master reviewer: stalled jobs, retention, and whatever a crash left unpaid."""

import asyncio
import logging
import math
from collections import Counter

from jobqueue.model.document import LEASED, RESTING, TERMINATED, shown_status
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.loop import Loop
from jobqueue.store import registry, retention, stalls
from jobqueue.store.audit import audit
from jobqueue.store.promote import BOARDS, earliest, overdue
from jobqueue.store.ranges.leases import take_over
from jobqueue.store.settle import repair
from jobqueue.store.store import BATCH, Store

log = logging.getLogger("jobqueue")

COUNTS = ("stalled", "terminated", "expired", "deleted", "repaired")

# Leases run out during an outage too. So a lease counts as stalled only once the database has been
# answering for this long since it ended, in which time a live worker renews it.
_PATIENCE = 2.0
_LOOK_EVERY = 0.5
_AUDIT_EVERY = 60.0


class Reviewer:
    def __init__(self, store: Store, lease: float = 15, *, audit_now: bool = False) -> None:
        self._store = store
        self._lease = lease
        self._watching_since: float | None = None
        self._last_look = -math.inf
        self._calm_at = 0.0
        self._audit_at = 0 if audit_now else monotonic() + _AUDIT_EVERY
        self._audited_to = ""

    def saw_trouble(self, _: object = None) -> None:
        """After an outage that it saw for itself, the reviewer gives workers a whole lease."""
        self._calm_at = monotonic() + self._lease

    async def review(self) -> dict[str, int]:
        """One whole pass."""
        total = Counter(dict.fromkeys(COUNTS, 0))
        while True:
            counts, pause = await self.step()
            total.update(counts)
            if pause > 0 and (self._watching_since is None or self._is_sure()):
                self._store.hub.emit("reviewed", data=dict(total))
                return dict(total)
            await asyncio.sleep(pause)

    async def step(self) -> tuple[dict[str, int], float]:
        """A bounded share of the work. Returns its counts, and how soon there is more to do."""
        store, counts = self._store, dict.fromkeys(COUNTS, 0)
        asked = monotonic()
        deadlines, boards_at = await earliest(store, (*LEASED, *RESTING), boards=True), math.inf
        if monotonic() - asked > _PATIENCE:
            self.saw_trouble()
        if BOARDS in deadlines:
            boards_at = await take_over(store)
            deadlines |= await earliest(store, LEASED)
        pause = await self._reset_stalled(min(deadlines.get(gate, math.inf) for gate in LEASED), counts)
        pause = min(pause, max(boards_at - store.clock.now(), _LOOK_EVERY))
        counts["repaired"] = await repair(store)
        if monotonic() >= self._audit_at:
            set_aside, self._audited_to = await audit(store, self._audited_to)
            counts["repaired"] += set_aside
            self._audit_at = monotonic() + _AUDIT_EVERY
        counts["expired"], counts["deleted"], more = await retention.sweep(store, deadlines)
        return counts, 0 if more else pause

    def _is_sure(self) -> bool:
        since = self._watching_since
        return since is not None and self._last_look - since >= _PATIENCE and self._last_look >= self._calm_at

    async def _reset_stalled(self, first_lease_end: float, counts: dict[str, int]) -> float:
        store, looked = self._store, monotonic()
        now = store.clock.now()
        if first_lease_end > now:
            self._watching_since = None
            return first_lease_end - now
        if self._watching_since is None or looked - self._last_look > 2 * _PATIENCE:
            self._watching_since = looked
        self._last_look = looked
        if not self._is_sure():
            return _LOOK_EVERY
        docs = await overdue(store, LEASED, now - _PATIENCE, BATCH)
        changed = await stalls.reset(store, [doc for doc in docs if "solo" not in doc], now - _PATIENCE)
        # Apart, as these wait for any open transaction that took their key.
        changed += await stalls.reset(store, [doc for doc in docs if "solo" in doc], now - _PATIENCE)
        counts["stalled"] = len(changed)
        counts["terminated"] = sum(shown_status(doc) == TERMINATED for doc in changed)
        for doc in changed:
            log.warning("job %s (%s) stalled, and is now %s", doc["_id"], doc.get("name"), shown_status(doc))
        return 0 if len(docs) == BATCH else _LOOK_EVERY


class Master:
    """Stands for election, and reviews while it holds the post. With `always`, it reviews regardless."""

    def __init__(self, store: Store, worker_id: str, interval: float, lease: float, always: bool = False) -> None:
        self.elected = False
        self.loop = Loop("reviewing", self._step, self._on_error)
        self._store = store
        self._worker_id = worker_id
        self._interval = interval
        self._always = always
        self._reviewer = Reviewer(store, lease)
        self._stand_at = self._review_at = 0.0

    def _on_error(self, error: Exception) -> None:
        if isinstance(error, ConnectionError):
            self._reviewer.saw_trouble()
        self._store.hub.emit("error", data=error)

    async def _step(self) -> float:
        store, began = self._store, monotonic()
        await store.open()
        if began >= self._stand_at:
            self.elected = await registry.elect(store, self._worker_id)
            self._stand_at = began + min(registry.ELECTION_TERM / 2, max(self._interval, 0.25))
        if monotonic() - began > _PATIENCE:
            self._reviewer.saw_trouble()
        if not (self.elected or self._always):
            self._review_at = 0
            return self._stand_at - monotonic()
        if began >= self._review_at:
            counts, pause = await self._reviewer.step()
            self._review_at = min(began + self._interval, monotonic() + pause)
            store.hub.emit("reviewed", data=counts)
        return min(self._stand_at, self._review_at) - monotonic()
