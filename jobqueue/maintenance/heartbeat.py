"""Telling the database that a worker is alive, what it takes and what it has done."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable

from jobqueue.model.document import Doc
from jobqueue.model.errors import JobQueueError
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.loop import Loop
from jobqueue.store import registry
from jobqueue.store.store import Store

_WHEN_BUSY = 2.0
_WHEN_QUIET = 10.0


class Heartbeat:
    """`totals` only ever rise; what they have risen by goes to the charts."""

    def __init__(self, store: Store, worker_id: str, facts: Callable[[], Doc], totals: dict[str, float]) -> None:
        self.loop = Loop("the heartbeat", self.step)
        self._store = store
        self._worker_id = worker_id
        self._facts = facts
        self._fixed = {"host": socket.gethostname(), "pid": os.getpid(), "started": store.clock.now()}
        self._totals = totals
        self._counted = self._before_step = dict(totals)
        self._step = 0
        self._told: Doc = {}
        self._told_at = 0.0

    async def step(self) -> float:
        facts = self._facts()
        if facts != self._told or monotonic() - self._told_at >= _WHEN_QUIET:
            await self._store.open()
            await registry.beat(self._store, self._worker_id, {**self._fixed, **facts})
            self._told, self._told_at = facts, monotonic()
        await self._count()
        return _WHEN_BUSY

    async def leave(self) -> None:
        await self.loop.stop(patience=0.5)
        with contextlib.suppress(JobQueueError, TimeoutError):  # The entry lapses by itself.
            async with asyncio.timeout(2):
                await self._count()
                await registry.leave(self._store, self._worker_id)

    async def _count(self) -> None:
        totals = dict(self._totals)
        if totals != self._counted:
            if (step := registry.activity_step(self._store)) != self._step:
                self._step, self._before_step = step, self._counted
            self._counted = totals
            counts = {name: totals[name] - self._before_step[name] for name in totals}
            await registry.record_activity(self._store, self._worker_id, step, counts)
