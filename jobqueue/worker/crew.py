"""The parts of a running worker, wired together, started and stopped in order."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from jobqueue.model.document import Doc
from jobqueue.model.errors import JobQueueError
from jobqueue.runtime.background import keeper
from jobqueue.runtime.clock import monotonic
from jobqueue.store.backend import Backend
from jobqueue.store.schema import FORMAT_ID
from jobqueue.store.settle import repair
from jobqueue.store.store import Store
from jobqueue.worker.abandoned import AbandonedWork
from jobqueue.worker.admission import Admission
from jobqueue.worker.claimer import Claimer, Claims
from jobqueue.worker.conditions import Conditions, Prober
from jobqueue.worker.config import Config
from jobqueue.worker.dispatcher import Dispatcher
from jobqueue.worker.quarantine import quarantine
from jobqueue.worker.routes import Routes
from jobqueue.worker.slots import Observer, Slots
from jobqueue.worker.upkeep import Upkeep
from jobqueue.worker.writer import Writer

log = logging.getLogger("jobqueue")

_STUCK_AFTER = 30.0


@dataclass(slots=True)
class Orders:
    """What the `Worker` tells its crew. It may change these from any thread, and then calls `Crew.heed`."""

    id: str
    config: Config
    routes: Routes
    conditions: Conditions
    paused: bool = False
    stop_at: float | None = None  # When the grace ends.
    claims: Claims = field(default_factory=Claims)
    observers: list[Observer] = field(default_factory=list)


class Crew:
    def __init__(
        self,
        backend: Backend,
        store: Store,
        orders: Orders,
        context: contextvars.Context,
        heed: Callable[[], None],
        is_closing: Callable[[], bool],
    ) -> None:
        self._backend = backend
        self._store = store
        self._orders = orders
        self._heed = heed
        self._loop = asyncio.get_running_loop()
        store.share.workers += 1
        self._writer = Writer(store, self._on_error)
        quarantine.workers[self._writer] = self._writer.held
        self._abandoned = AbandonedWork(backend, orders.config.lease, lambda: orders.config.concurrency)
        self.slots = Slots(store, orders.routes, self._writer, self._abandoned, context, orders.observers, is_closing)
        admission = Admission(store, orders.routes, orders.conditions, self.slots.by_name, self._abandoned)
        self._claimer = Claimer(
            store, orders.id, orders.config.lease, self.slots, self._writer, orders.claims, self._on_error
        )
        parts = (orders.routes, admission, self.slots, self._writer, self._claimer)
        self._dispatcher = Dispatcher(store, orders.config, *parts, self._on_quiet, self._on_error)
        self._dispatcher.outlook.on_poll = self._on_poll
        self._prober = Prober(orders.conditions)
        self._upkeep: Upkeep | None = None
        self._subscriptions: list[Callable[[], None]] = []
        self._quiet_after = 0.0  # The number of attempts when the worker last fell idle.
        self._confirming: int | None = None

    async def start(self) -> None:
        hub, outlook = self._store.hub, self._dispatcher.outlook
        self._subscriptions = [hub.subscribe("jobs", self._dispatcher.on_jobs), hub.subscribe("meta", self._on_meta)]
        self._orders.conditions.watchers.add(self._heed)
        outlook.feed.loop.start()
        await keeper.run(self._start_upkeep())
        await outlook.feed.tried.wait()
        await outlook.read_settings()
        await self._dispatcher.hooks.register()
        self.heed()
        for loop in (*self._writer.loops, self._dispatcher.loop):
            loop.start()

    def heed(self) -> None:
        orders = self._orders
        self._claimer.open = not orders.paused and orders.stop_at is None
        if orders.stop_at is None:
            self._prober.follow()
        self._dispatcher.wake()

    async def stop(self) -> None:
        """Claim nothing more, wait out the grace, hand back what is left, and store every outcome."""
        try:
            self.heed()
            await self._prober.stop()
            if self._upkeep is not None:
                await keeper.run(self._upkeep.stop_scheduling())
            await self._dispatcher.loop.stop(patience=5 if self._claimer.under_way else 0.5)
            await self._dispatcher.ranger.stop()
            while self.slots.running:
                if monotonic() >= (self._orders.stop_at or 0):
                    self.slots.stop("the worker is stopping")
                await asyncio.sleep(0.01)
            await self._store_the_rest()
            await self._abandoned.stop()
        finally:
            quarantine.leave(self._writer)
            self._store.share.workers -= 1
            self.slots.stop("the worker is stopping")
            self._orders.conditions.watchers.discard(self._heed)
            for unsubscribe in self._subscriptions:
                unsubscribe()
            self.slots.close()
            for loop in (*self._writer.loops, self._dispatcher.outlook.feed.loop):
                await loop.stop()
            if self._upkeep is not None:
                await keeper.run(self._upkeep.stop())

    def problems(self) -> list[str]:
        now, upkeep = monotonic(), self._upkeep
        loops = [self._dispatcher.loop, *self._writer.loops, *(upkeep.loops if upkeep else ())]
        stuck = [f"{loop.backoff.activity} is stuck or failing" for loop in loops if now > loop.healthy_until]
        if upkeep and now - upkeep.leases.worker_seen > _STUCK_AFTER:
            stuck.append("the event loop is blocked")
        return stuck + self._abandoned.problems()

    async def _store_the_rest(self) -> None:
        try:
            async with asyncio.timeout(self._store.timeout):
                for loop in self._writer.loops:
                    await loop.stop(patience=1)
                await self._writer.flush()
                await self._claimer.hand_back_unanswered()
                await self._writer.flush()
                await self._dispatcher.ranger.leave()
        except (JobQueueError, TimeoutError) as error:
            if unstored := len(self._writer.held):
                log.error("%d outcomes were not stored, so their jobs will run again: %r", unstored, error)

    async def _start_upkeep(self) -> None:
        orders, parts = self._orders, (self._dispatcher, self.slots, self._writer)
        store = await self._backend.store()
        self._upkeep = Upkeep(store, orders.id, orders.config, parts, self._facts, self._loop, self._on_error)
        await self._upkeep.start()

    def _facts(self) -> Doc:
        orders = self._orders
        return {
            "concurrency": orders.config.concurrency,
            "running": len(self.slots.running),
            "names": orders.routes.names(),
            "conditions": sorted(orders.conditions.present),
            "paused": orders.paused,
        }

    def _on_error(self, error: Exception) -> None:
        self._store.hub.emit("error", data=error)

    def _on_meta(self, key: str) -> None:
        self._dispatcher.outlook.on_meta(key)
        self.slots.stop_dropped()
        if key == FORMAT_ID:
            self._dispatcher.hooks.forget()
            self._dispatcher.outlook.expect_hooks()

    def _on_poll(self) -> None:
        # The reviewer repairs as often, but without a stream only a poll finds what a transaction added.
        reviewer, config = self._upkeep and self._upkeep.reviewer, self._orders.config
        reviewing = reviewer and reviewer.elected and config.master_interval <= config.poll_interval
        if not (reviewing and self._dispatcher.outlook.feed.prompt):
            self._writer.repair()

    async def _on_quiet(self) -> bool:
        orders = self._orders
        if self.slots.totals["attempts"] != self._quiet_after:
            self._quiet_after = self.slots.totals["attempts"]
            self._store.hub.emit("idle")
        if not orders.config.until_idle or not self._prober.answered or self._abandoned.is_worth_waiting_for():
            return False
        if self._confirming != orders.claims.tried:
            self._confirming = orders.claims.tried
            await repair(self._store)
            if self._upkeep is not None:
                await keeper.run(self._upkeep.catch_up())
            return True
        orders.stop_at = orders.stop_at or monotonic() + orders.config.grace
        self._heed()
        return False
