"""Filling free slots: find the next jobs, and hand them to the claimer."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterator

from jobqueue.model.document import ACTIVE, RUN, Doc
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.loop import Loop, OnError
from jobqueue.runtime.tasks import cancel, spawn
from jobqueue.store.ranges.board import Lease
from jobqueue.store.store import BATCH, Store
from jobqueue.worker.admission import Admission, Admitted
from jobqueue.worker.cancel_hooks import CancelHooks
from jobqueue.worker.claimer import Claimer
from jobqueue.worker.config import Config
from jobqueue.worker.leases import QUICK
from jobqueue.worker.outlook import Outlook
from jobqueue.worker.quarantine import quarantine
from jobqueue.worker.ranger import Ranger
from jobqueue.worker.routes import Routes
from jobqueue.worker.slots import Slots
from jobqueue.worker.writer import Writer


class Dispatcher:
    """`on_quiet` is awaited when nothing runs and nothing is due. It returns whether to look once more."""

    def __init__(
        self,
        store: Store,
        config: Config,
        routes: Routes,
        admission: Admission,
        slots: Slots,
        writer: Writer,
        claimer: Claimer,
        on_quiet: Callable[[], Awaitable[bool]],
        on_error: OnError,
    ) -> None:
        self.loop = Loop("claiming jobs", self._step, on_error)
        self.outlook = Outlook(store, admission, config.poll_interval, self.loop.wake, writer.repair)
        self.ranger = Ranger(store, self.outlook.scanner, admission)
        self.hooks = CancelHooks(store, routes)
        self.claimer = claimer
        self.on_slow_lease: Callable[[], None] = lambda: None
        self._store = store
        self._config = config
        self._routes = routes
        self._admission = admission
        self._slots = slots
        self._writer = writer
        self._on_quiet = on_quiet
        self._reserved = 0
        self._full_since = math.inf
        self._memory_timer: asyncio.Handle | None = None
        slots.on_free = self.wake
        writer.on_progress = self._on_stored

    def wake(self) -> None:
        self.loop.wake()
        if self._store.hub.memory:
            self._serve_memory_in(0)

    def on_jobs(self, docs: list[Doc]) -> None:
        if docs and docs[0].get("persistent") is False:
            self._serve_memory_in(0)
        else:
            self.outlook.note(docs)
        if ended := {doc["_id"] for doc in docs if doc.get("gate") == RUN and doc.get("status", ACTIVE) != ACTIVE}:
            self._slots.stop("the job was cancelled", ended)

    def _on_stored(self) -> None:
        self._admission.seat_freed()
        self.loop.wake()

    def _free(self) -> int:
        taken = len(self._slots.running) + len(self._writer.without_retries) + self._reserved
        return self._config.concurrency - taken if self.claimer.open else 0

    @contextlib.contextmanager
    def _reserving(self, slots: int) -> Iterator[None]:
        """Memory-only jobs leave these slots alone meanwhile."""
        self._reserved = slots
        try:
            yield
        finally:
            self._reserved = 0

    async def _step(self) -> float:
        try:
            return await self._fill()
        except Exception:
            self.outlook.distrust()
            raise

    async def _fill(self) -> float:
        outlook, admission = self.outlook, self._admission
        self._serve_memory()
        if self._free() <= 0:
            self._full_since = min(self._full_since, monotonic())
            return math.inf
        if self._writer.is_behind(self._config.concurrency):
            return math.inf
        if pause := quarantine.pause_for(self._writer):
            return pause
        was_full_for, self._full_since = monotonic() - self._full_since, math.inf
        await outlook.refresh(was_full_for)
        admission.forget_lapsed()
        self._serve_memory()
        if (free := min(self._free(), BATCH)) <= 0:
            return 0
        if outlook.take_hooks_due() and await self._run_hooks(free):
            return 0
        if await self.ranger.is_next(free):
            await self._run_range()
            return 0
        found = await self.ranger.scan(free)
        if found.singly:
            # A pause or a limit that came during the scan must be read first.
            with self._quarantined([] if outlook.settings_stale else found.singly[: max(self._free(), 0)]) as wanted:
                await self._run(found.singly, wanted, read_ahead=not found.before_range)
        if found.singly or found.before_range:
            return 0
        pause = min(outlook.seconds_to_next(), admission.next_try())
        quiet = not self._slots.running and not self._writer.busy and admission.next_try() == math.inf
        if quiet and pause > 0 and not self.loop.woken and await self._on_quiet():
            outlook.distrust()
            return 0
        return pause

    async def _run_hooks(self, free: int) -> bool:
        if not self._admission.accepts_hooks():
            return False
        docs, more = await self.hooks.next(free, quarantine.has_room())
        if more:
            self.outlook.expect_hooks()
        if docs:
            with self._quarantined(docs[: max(self._free(), 0)]) as wanted, self._reserving(len(wanted)):
                await self.claimer.claim(Admitted(wanted), monotonic())
        return bool(docs)

    @contextlib.contextmanager
    def _quarantined(self, docs: list[Doc]) -> Iterator[list[Doc]]:
        """Gives the jobs that may be claimed as far as suspects go, and frees the place of one that is not."""
        selected = quarantine.select(self._writer, docs)
        try:
            yield selected
        finally:
            if suspects := {doc["_id"] for doc in selected if "deaths" in doc}:
                quarantine.release(self._writer, suspects - {each.doc["_id"] for each in self._writer.held})

    async def _run(self, found: list[Doc], wanted: list[Doc], read_ahead: bool) -> None:
        scanner, began = self.outlook.scanner, monotonic()
        with self._reserving(len(wanted)):
            admitted = await self._admission.admit(wanted, self._store.clock.now() + self._config.lease)
        if len(admitted.docs) < len(wanted):
            refused = {doc["_id"] for doc in wanted} - {doc["_id"] for doc in admitted.docs}
            quarantine.release(self._writer, refused, refused=True)
        slots = min(self._config.concurrency, BATCH)
        reading = None
        if read_ahead and len(admitted.docs) == len(found) and scanner.should_read_ahead(slots):
            reading = spawn(scanner.read_ahead(slots, self._admission.accepts))
        try:
            with self._reserving(len(admitted.docs)):
                claimed = await self.claimer.claim(admitted, began)
        except BaseException:
            await cancel(reading)
            raise
        if reading is not None:
            await reading
        if admitted.seats:
            scanner.contention.narrow(1)  # Workers compete for the seats here, and spreading would only shuffle jobs.
        elif admitted.docs and not scanner.floors.exhausted:  # A race for the last few jobs is no backlog.
            scanner.contention.learn(claimed.lost / len(admitted.docs))
        if len(claimed.won) < len(found):
            scanner.put_back(found)
        if admitted.grants:
            await asyncio.sleep(0)  # The handlers start, and only then are their starts dated.
            await self._admission.confirm(admitted, claimed.won)

    async def _run_range(self) -> None:
        if self.outlook.settings_stale or (free := min(self._free(), BATCH)) <= 0:
            return
        began = monotonic()
        take = self.ranger.take(free, self._config.lease, {attempt.token for attempt in self._writer.held})
        with self._reserving(free):
            await self.claimer.lease(take, began)
        self.ranger.took(take)
        if take.lease is not None:
            asyncio.get_running_loop().call_later(QUICK * 1.1, self._check_on, take.lease)

    def _check_on(self, lease: Lease) -> None:
        # Listeners in other processes hear of these starts only once the lease is written down.
        if not lease.written and any(attempt.lease is lease for attempt in self._slots.running):
            self.on_slow_lease()

    def _serve_memory_in(self, seconds: float) -> None:
        # Apart from the loop's step, so that memory-only jobs run on while the database is away.
        if self._memory_timer is not None:
            self._memory_timer.cancel()
        self._memory_timer = asyncio.get_running_loop().call_later(min(seconds, 3600), self._serve_memory)

    def _serve_memory(self) -> None:
        memory = self._store.hub.memory
        if not memory:
            return
        while self._free() > 0:
            doc = memory.take(self.claimer.token(), self._admission.accepts_locally, self._routes.has_hook)
            if doc is None:
                self._serve_memory_in(memory.next_due() - time.time())
                return
            self._slots.start([dict(doc)])
