"""Electing one reviewer among the workers."""

from collections.abc import Callable

from jobqueue.runtime.clock import monotonic
from jobqueue.store import registry
from jobqueue.store.store import Store


class Elector:
    def __init__(self, store: Store, worker_id: str, interval: float, on_elected: Callable[[], None]) -> None:
        self.elected = False
        self._store = store
        self._worker_id = worker_id
        self._every = min(registry.ELECTION_TERM / 2, max(interval, 0.25))
        self._on_elected = on_elected

    async def step(self) -> float:
        began, before = monotonic(), self.elected
        await self._store.open()
        self.elected = await registry.elect(self._store, self._worker_id)
        if self.elected and not before:
            self._on_elected()
        return began + self._every - monotonic()
