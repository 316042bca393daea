"""The reviewer: the rescuer, the repairer and the pruner. Each has a loop of its own, so none holds up another."""

import asyncio
import functools
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from jobqueue.maintenance.deadlines import Deadlines
from jobqueue.maintenance.elector import Elector
from jobqueue.maintenance.pruner import prune
from jobqueue.maintenance.repairer import Repairer
from jobqueue.maintenance.rescuer import PATIENCE, Rescuer
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.loop import Loop
from jobqueue.store.store import Store

NO_COUNTS = dict.fromkeys(("stalled", "terminated", "expired", "deleted", "repaired"), 0)

# Does a bounded share of its work. Returns its counts, and how soon there is more to do.
Task: TypeAlias = Callable[[], Awaitable[tuple[dict[str, int], float]]]


async def review(store: Store, *, audit: bool = False) -> dict[str, int]:
    """One whole pass."""
    total, rescuer = Counter(NO_COUNTS), Rescuer(store, Deadlines(store))
    tasks: list[Task] = [rescuer.step, Repairer(store, audit).step, functools.partial(prune, store, Deadlines(store))]
    for task in tasks:
        while True:
            counts, pause = await task()
            total.update(counts)
            if pause > 0 and not rescuer.is_waiting:
                break
            await asyncio.sleep(pause)
    store.hub.emit("reviewed", data=dict(total))
    return dict(total)


class Reviewer:
    """Stands for election, and reviews while it holds the post. With `always`, it reviews regardless."""

    def __init__(self, store: Store, worker_id: str, interval: float, lease: float, always: bool = False) -> None:
        self._store = store
        self._interval = interval
        self._always = always
        deadlines = Deadlines(store, fresh_for=1.5 * interval)
        self._rescuer = Rescuer(store, deadlines, lease)
        self._elector = Elector(store, worker_id, interval, self._wake)
        self._task_loops = [
            Loop("rescuing stalled jobs", self._rescue, self._on_error),
            Loop("repairing", functools.partial(self._step, Repairer(store).step), self._on_error),
            Loop(
                "removing expired jobs", functools.partial(self._step, lambda: prune(store, deadlines)), self._on_error
            ),
        ]
        self.loops = [Loop("electing the reviewer", self._stand, self._on_error), *self._task_loops]

    @property
    def elected(self) -> bool:
        return self._elector.elected

    def _wake(self) -> None:
        for loop in self._task_loops:
            loop.wake()

    def _on_error(self, error: Exception) -> None:
        self._store.hub.emit("error", data=error)

    async def _stand(self) -> float:
        began = monotonic()
        pause = await self._noting_outages(self._elector.step())
        if monotonic() - began > PATIENCE:
            self._rescuer.saw_trouble()
        return pause

    async def _rescue(self) -> float:
        return await self._noting_outages(self._step(self._rescuer.step, reports_always=True))

    async def _noting_outages(self, step: Awaitable[float]) -> float:
        """Not for a repair, which also times out when it only waits for an open transaction."""
        try:
            return await step
        except ConnectionError:
            self._rescuer.saw_trouble()
            raise

    async def _step(self, task: Task, reports_always: bool = False) -> float:
        if not (self.elected or self._always):
            return math.inf
        began = monotonic()
        await self._store.open()
        counts, pause = await task()
        if reports_always or any(counts.values()):
            self._store.hub.emit("reviewed", data={**NO_COUNTS, **counts})
        return min(began + self._interval - monotonic(), pause)
