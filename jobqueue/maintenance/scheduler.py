"""Turning schedules' ticks into jobs. A job's id comes from its tick, so a tick cannot make two."""

import hashlib
import logging
import math
from collections.abc import Callable

from jobqueue.model.document import Doc
from jobqueue.model.drafts import new_document
from jobqueue.model.errors import InvalidJob
from jobqueue.model.ticks import Ticks
from jobqueue.runtime.loop import Loop
from jobqueue.store import enqueue, schedules
from jobqueue.store.store import BATCH, Store

log = logging.getLogger("jobqueue")

_LATE_BUT_NOT_MISSED = 60.0


class Scheduler:
    """`poll` says how long to go without rereading the schedules."""

    def __init__(self, store: Store, poll: Callable[[], float]) -> None:
        self.loop = Loop("running schedules", self.step, lambda error: store.hub.emit("error", data=error))
        self._store = store
        self._poll = poll
        self._started = store.clock.now()
        self._damaged: set[str] = set()

    async def step(self) -> float:
        store, soonest = self._store, math.inf
        await store.open()
        for schedule in await schedules.read_all(store):
            try:
                due = schedule["next"] <= store.clock.now()
                soonest = min(soonest, await self._fire(schedule) if due else schedule["next"])
            except (LookupError, TypeError, InvalidJob) as error:
                if schedule["_id"] not in self._damaged:
                    self._damaged.add(schedule["_id"])
                    log.error("%s is damaged and does not run: %r", schedule["_id"], error)
        return min(soonest - store.clock.now(), self._poll())

    async def _fire(self, schedule: Doc) -> float:
        ticks, now = Ticks(**schedule["timing"]), self._store.clock.now()
        due = [schedule["next"]]
        if schedule["catch_up"] == "all":
            while len(due) < BATCH and (tick := ticks.after(due[-1])) <= now:
                due.append(tick)
        else:
            due = [ticks.latest(due[0], now)]
        following = ticks.after(due[-1])
        missed = due[-1] != schedule["next"] or due[-1] < max(self._started - 0.25, now - _LATE_BUT_NOT_MISSED)
        if not (missed and schedule["catch_up"] == "none"):
            await enqueue.insert(self._store, [_job(schedule, tick, now) for tick in due])
        await schedules.advance(self._store, schedule, following)
        return following


def _job(schedule: Doc, tick: float, now: float) -> Doc:
    options = dict(schedule["options"])
    if not schedule["overlap"]:
        # A key skips the tick while the last one's job is unfinished. A group makes it wait instead.
        options.setdefault("group" if schedule["catch_up"] == "all" else "unique", schedule["_id"])
    job_id = hashlib.sha256(f"{schedule['_id']}\0{tick:.3f}".encode()).hexdigest()[:24]
    return {**new_document(job_id, options, now), "scheduled_for": tick}
