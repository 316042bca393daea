"""Finishing what a crash between two writes left undone, and setting damaged jobs aside."""

import math

from jobqueue.runtime.clock import monotonic
from jobqueue.store.audit import audit
from jobqueue.store.settle import repair
from jobqueue.store.store import Store

_AUDIT_EVERY = 60.0


class Repairer:
    def __init__(self, store: Store, audit_now: bool = False) -> None:
        self._store = store
        self._audit_at = 0 if audit_now else monotonic() + _AUDIT_EVERY
        self._audited_to = ""

    async def step(self) -> tuple[dict[str, int], float]:
        repaired = await repair(self._store)
        if monotonic() >= self._audit_at:
            set_aside, self._audited_to = await audit(self._store, self._audited_to)
            repaired += set_aside
            self._audit_at = monotonic() + _AUDIT_EVERY
        return {"repaired": repaired}, math.inf
