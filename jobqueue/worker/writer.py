"""Storing outcomes in batches, and then paying their follow-ups."""

import itertools
import math
import time
from collections.abc import Awaitable, Callable

from jobqueue.model import attempts
from jobqueue.model.document import Doc
from jobqueue.model.outcomes import Outcome
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.loop import Loop, OnError
from jobqueue.store import claims
from jobqueue.store.settle import repair, settle
from jobqueue.store.store import BATCH, Store
from jobqueue.worker.attempt import Attempt
from jobqueue.worker.quarantine import quarantine

_WAITING_PER_SLOT = 2
_WAITING_WHILE_QUICK = 16  # Large batches keep the server busy between one write and the next.
_QUICK_WRITE = 0.05


class Writer:
    """An outcome stays here, and its lease is renewed, until the database has it."""

    def __init__(self, store: Store, on_error: OnError) -> None:
        self.held: set[Attempt] = set()  # From the claim until the outcome is stored.
        self.pending: dict[Attempt, Outcome] = {}
        # A job that queues again under a key waits for any open transaction that took it. Others must not.
        self.pending_keyed: dict[Attempt, Outcome] = {}
        # A death terminates these however they ended, so each keeps its slot until its outcome is stored.
        self.without_retries: set[Attempt] = set()
        self.on_progress: Callable[[], None] = lambda: None
        self._plain = Loop("storing outcomes", self._write_plain, on_error)
        self._keyed = Loop("storing keyed outcomes", lambda: self._write(self.pending_keyed), on_error)
        self._follow_ups = Loop("paying follow-ups", self._follow_up, on_error)
        self._repairs = Loop("repairing for this worker", self._repair, on_error)  # It may wait for a transaction.
        self.loops = [self._plain, self._keyed, self._follow_ups, self._repairs]
        self._store = store
        self._owing: list[Doc] = []
        self._writing_since = math.inf
        self._slow_writes = 0  # In a row. One alone is only a pause of the server.
        self._settling = 0
        self._repair_wanted = False

    @property
    def busy(self) -> bool:
        return bool(self.pending or self.pending_keyed or self._owing or self._settling or self._repair_wanted)

    def is_behind(self, slots: int) -> bool:
        """Whether more claims would only add to the outcomes that wait, whose jobs a crash would run again."""
        quick = self._slow_writes < 2 and monotonic() - self._writing_since < 2 * _QUICK_WRITE
        return len(self.pending) > slots * (_WAITING_WHILE_QUICK if quick else _WAITING_PER_SLOT)

    def put(self, attempt: Attempt, outcome: Outcome) -> None:
        if attempt.doc.get("persistent") is False:
            self.held.discard(attempt)
            now, rule = time.time(), attempts.abandon if attempt.left_running else attempts.conclude
            self._store.hub.memory.apply([attempt.doc["_id"]], lambda doc: rule(doc, attempt.token, outcome, now))
            return
        attempt.doc = attempt.doc.copy()  # The handler's job keeps its data. A waiting outcome need not.
        attempt.doc.pop("data", None)
        if attempt.doc.get("retry_max") == 0:
            self.without_retries.add(attempt)
        if "solo" in attempt.doc and (outcome.kind != "completed" or "repeat" in attempt.doc):
            self.pending_keyed[attempt] = outcome
            self._keyed.wake()
            return
        if not self.pending:
            self._plain.wake()
        self.pending[attempt] = outcome

    def repair(self) -> None:
        """Have every job settled that owes something, whoever wrote it."""
        self._repair_wanted = True
        self._repairs.wake()

    async def flush(self) -> None:
        """Finish what is left, once the loops have stopped."""
        for pending in (self.pending, self.pending_keyed):
            while pending:
                await self._write(pending)
        await self._follow_up()
        await self._repair()

    async def _write_plain(self) -> float:
        self._writing_since = monotonic()
        pause = await self._write(self.pending)
        took, self._writing_since = monotonic() - self._writing_since, math.inf
        self._slow_writes = self._slow_writes + 1 if took > _QUICK_WRITE else 0
        return pause

    async def _write(self, pending: dict[Attempt, Outcome]) -> float:
        # A job can be here twice, after this worker lost it and claimed it again. One at a time, then.
        batch = {attempt.doc["_id"]: attempt for attempt in itertools.islice(pending, BATCH)}
        if batch:
            endings = {job_id: (each.doc, each.token, pending[each]) for job_id, each in batch.items()}
            abandoned = {job_id for job_id, each in batch.items() if each.left_running}
            try:
                changed = await claims.conclude(self._store, endings, abandoned)
            except BaseException:
                self.repair()  # Some of the batch may be stored, and owe follow-ups.
                raise
            for attempt in batch.values():
                del pending[attempt]
            self.held.difference_update(batch.values())
            if self.without_retries:
                self.without_retries.difference_update(batch.values())
            quarantine.release(self, batch)
            if owing := [doc for doc in changed if "todo" in doc]:
                self._owing += owing
                self._follow_ups.wake()
            self.on_progress()
        return 0 if pending else math.inf

    async def _follow_up(self) -> float:
        docs, self._owing = self._owing, []
        return await self._settle(settle(self._store, docs))

    async def _repair(self) -> float:
        wanted, self._repair_wanted = self._repair_wanted, False
        return await self._settle(repair(self._store)) if wanted else math.inf

    async def _settle(self, work: Awaitable[object]) -> float:
        self._settling += 1
        try:
            await work
        except BaseException:
            self.repair()
            raise
        finally:
            self._settling -= 1
        self.on_progress()
        return math.inf
