"""Taking back the jobs of workers that have died, frozen or been cut off."""

import contextlib
import logging
import math
import random

import pymongo

from jobqueue.maintenance.deadlines import Deadlines
from jobqueue.model.document import LEASED, TERMINATED, Doc, shown_status
from jobqueue.model.errors import QueueUnavailable
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import together
from jobqueue.store import keys, stalls
from jobqueue.store.promote import BOARDS, earliest, overdue
from jobqueue.store.ranges.leases import take_over
from jobqueue.store.store import BATCH, Store

log = logging.getLogger("jobqueue")

# Leases run out during an outage too. So a lease counts as stalled only once the database has been
# answering for this long since it ended, in which time a live worker renews it.
PATIENCE = 2.0
_LOOK_EVERY = 0.5
_KEYED_AT_ONCE = 20


class Rescuer:
    def __init__(self, store: Store, deadlines: Deadlines, lease: float = 15) -> None:
        self._deadlines = deadlines
        self._store = store
        self._lease = lease
        self._watching_since: float | None = None
        self._last_look = -math.inf
        self._calm_at = 0.0

    def saw_trouble(self) -> None:
        """After an outage that it saw for itself, the reviewer gives workers a whole lease."""
        self._calm_at = monotonic() + self._lease

    @property
    def is_waiting(self) -> bool:
        """Whether a lease has ended, and its worker may yet renew it."""
        since = self._watching_since
        return since is not None and (self._last_look - since < PATIENCE or self._last_look < self._calm_at)

    async def step(self) -> tuple[dict[str, int], float]:
        store, asked = self._store, monotonic()
        deadlines, boards_at = await self._deadlines.read(), math.inf
        if monotonic() - asked > PATIENCE:
            self.saw_trouble()
        if BOARDS in deadlines:
            boards_at = await take_over(store)
            deadlines = await earliest(store, LEASED)
        changed, pause = await self._reset_stalled(min(deadlines.get(gate, math.inf) for gate in LEASED))
        for doc in changed:
            log.warning("job %s (%s) stalled, and is now %s", doc["_id"], doc.get("name"), shown_status(doc))
        counts = {"stalled": len(changed), "terminated": sum(shown_status(doc) == TERMINATED for doc in changed)}
        return counts, min(pause, max(boards_at - store.clock.now(), _LOOK_EVERY))

    async def _reset_stalled(self, first_lease_end: float) -> tuple[list[Doc], float]:
        store, looked = self._store, monotonic()
        now = store.clock.now()
        if first_lease_end > now:
            self._watching_since = None
            return [], first_lease_end - now
        if self._watching_since is None or looked - self._last_look > 2 * PATIENCE:
            self._watching_since = looked
        self._last_look = looked
        if self.is_waiting:
            return [], _LOOK_EVERY
        ended_by = now - PATIENCE
        docs = await overdue(store, LEASED, ended_by, BATCH)
        await stalls.note_company(store, docs)
        keyed = [doc for doc in docs if "solo" in doc]
        changed = await stalls.reset(store, [doc for doc in docs if "solo" not in doc], ended_by)
        some = random.sample(keyed, min(len(keyed), _KEYED_AT_ONCE))
        for each in await together(*(self._reset_keyed(doc, ended_by) for doc in some)):
            changed += each
        more = len(docs) == BATCH or len(some) < len(keyed)
        return changed, 0 if more and changed else _LOOK_EVERY

    async def _reset_keyed(self, doc: Doc, ended_by: float) -> list[Doc]:
        """Briefly and by itself, as this write waits for any open transaction that took the job's key."""
        with contextlib.suppress(QueueUnavailable), pymongo.timeout(keys.PATIENCE):
            return await stalls.reset(self._store, [doc], ended_by)
        return []
