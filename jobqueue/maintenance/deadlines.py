"""The next deadline at each gate. One read serves the rescuer and the pruner, which keeps an idle queue quiet."""

import math

from jobqueue.model.document import LEASED, RESTING
from jobqueue.runtime.clock import monotonic
from jobqueue.store.promote import earliest
from jobqueue.store.store import Store


class Deadlines:
    def __init__(self, store: Store, fresh_for: float = math.inf) -> None:
        self._store = store
        self._fresh_for = fresh_for
        self._last: dict[str, float] = {}
        self._read_at: float | None = None

    async def read(self) -> dict[str, float]:
        self._last = await earliest(self._store, (*LEASED, *RESTING), boards=True)
        self._read_at = monotonic()
        return self._last

    async def take(self) -> dict[str, float]:
        """A recent reading, each only once. It never waits for another loop's."""
        if self._read_at is None or monotonic() - self._read_at > self._fresh_for:
            await self.read()
        self._read_at = None
        return self._last
