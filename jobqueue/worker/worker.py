"""The handle on one worker."""

import asyncio
import contextvars
import logging
import secrets
from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import Protocol, Self

from jobqueue.model import verbs
from jobqueue.model.change import Change
from jobqueue.model.document import WAITING, Doc
from jobqueue.model.errors import InvalidConfig
from jobqueue.model.outcomes import Duration
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.signals import stop_on_signals
from jobqueue.runtime.tasks import call_in, cancel, spawn
from jobqueue.store.backend import Backend
from jobqueue.store.edits import edit
from jobqueue.worker.children import pack_code
from jobqueue.worker.claimer import Claims
from jobqueue.worker.conditions import Conditions
from jobqueue.worker.config import Config, checked
from jobqueue.worker.crew import Crew, Orders
from jobqueue.worker.routes import Registry, Routes
from jobqueue.worker.slots import Observer

log = logging.getLogger("jobqueue")


class Stoppable(Protocol):
    def stop(self, grace: Duration | None = None) -> None: ...

    async def wait(self) -> None: ...


class Worker:
    """Runs jobs inside `async with`. Its settings, `pause`, `resume` and `stop` can be used from any thread."""

    def __init__(
        self,
        backend: Backend,
        registry: Registry,
        conditions: Conditions,
        config: Config,
        active: set[Stoppable],
        before_start: Callable[[], Awaitable[None]],
    ) -> None:
        routes = Routes(registry, config)
        for route in routes.all():
            if route.executor == "process":
                pack_code(route, [each.factory for each in routes.arounds if each.known_async is False])
        self._orders = Orders(secrets.token_hex(4), config, routes, conditions)
        self._backend = backend
        self._active = active
        self._before_start = before_start
        self._loop: asyncio.AbstractEventLoop | None = None
        self._crew: Crew | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._stopping = asyncio.Event()
        self._started = asyncio.Event()

    @property
    def id(self) -> str:
        return self._orders.id

    @property
    def concurrency(self) -> int:
        return self._orders.config.concurrency

    @concurrency.setter
    def concurrency(self, slots: int) -> None:
        self._orders.config.concurrency = checked("concurrency", slots)
        self._heed()

    @property
    def running(self) -> int:
        return len(self._crew.slots.running) if self._crew else 0

    @property
    def paused(self) -> bool:
        return self._orders.paused

    @property
    def claims(self) -> Claims:
        return self._orders.claims

    def pause(self) -> None:
        """Claim nothing more on this worker. Running jobs carry on."""
        self._orders.paused = True
        self._heed()

    def resume(self) -> None:
        self._orders.paused = False
        self._heed()

    def stop(self, grace: Duration | None = None) -> None:
        """Begin to stop. Calling it again can shorten the grace."""
        orders = self._orders
        stop_at = monotonic() + (orders.config.grace if grace is None else checked("grace", grace))
        orders.stop_at = min(stop_at, orders.stop_at or stop_at)
        self._heed()

    def observe(self, observer: Observer) -> None:
        """Call `observer`, on the worker's loop, with an `AttemptRecord` as each attempt ends."""
        self._orders.observers.append(observer)

    def problems(self) -> list[str]:
        """What is stuck. Empty while the worker is healthy."""
        if self._crew is None or not self._started.is_set() or self not in self._active:
            return ["the worker is not running"]
        return self._crew.problems()

    async def wait(self) -> None:
        """Return once the worker has stopped."""
        if self._supervisor is not None:
            assert self._loop is not None
            if self._loop is asyncio.get_running_loop():
                await asyncio.shield(self._supervisor)
            else:
                while self in self._active and not self._loop.is_closed():
                    await asyncio.sleep(0.02)

    async def run(self) -> None:
        """Run until SIGTERM, SIGINT or `stop`. A second signal skips the grace."""
        with stop_on_signals(self.stop):
            async with self:
                await self.wait()

    async def __aenter__(self) -> Self:
        if self._supervisor is not None:
            raise InvalidConfig("a worker runs once; ask the queue for another")
        self._loop = asyncio.get_running_loop()
        self._active.add(self)
        self._supervisor = spawn(self._supervise(contextvars.copy_context()))
        self._supervisor.add_done_callback(self._on_stopped)
        self._heed()
        try:
            await self._started.wait()
        except asyncio.CancelledError:
            await self._wind_up(0)
            raise
        if self._supervisor.done():
            self._supervisor.result()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._wind_up(0 if isinstance(error, asyncio.CancelledError) else None)

    async def _wind_up(self, grace: float | None) -> None:
        self.stop(grace)
        try:
            await self.wait()
        except asyncio.CancelledError:
            self.stop(0)
            if self._supervisor is not None:
                await asyncio.wait([self._supervisor])
            raise

    def _heed(self) -> None:
        if self._loop is not None:
            call_in(self._loop, self._pass_on_orders)

    def _pass_on_orders(self) -> None:
        if self._orders.stop_at is not None:
            self._stopping.set()
        if self._crew is not None and self in self._active:
            self._crew.heed()

    def _on_stopped(self, _: object) -> None:
        self._active.discard(self)
        self._started.set()

    async def _supervise(self, context: contextvars.Context) -> None:
        supervisor = asyncio.current_task()
        assert supervisor is not None
        starting = spawn(self._start(context, lambda: bool(supervisor.cancelling())))
        stopping = spawn(self._stopping.wait())
        try:
            await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
            if starting.done():
                starting.result()
                self._started.set()
                await stopping
        except BaseException:
            self.stop(0)
            raise
        finally:
            await cancel(starting, stopping)
            if self._crew is not None:
                await self._crew.stop()
                log.info("worker %s has stopped", self.id)

    async def _start(self, context: contextvars.Context, is_closing: Callable[[], bool]) -> None:
        backend, orders = self._backend, self._orders
        store = await backend.store()
        await store.prepare(verify=True)
        await self._before_start()
        if orders.config.reset_delays:
            await self._reset_delays()
        self._crew = Crew(backend, store, orders, context, self._heed, is_closing)
        await self._crew.start()
        log.info("worker %s is running the queue %r at concurrency %d", self.id, backend.name, self.concurrency)

    async def _reset_delays(self) -> None:
        routes = self._orders.routes

        def make_due(doc: Doc, now: float) -> Change | None:
            return verbs.run_now(doc, now, now) if routes.get(doc.get("name")) else None

        await edit(self._backend, {"status": [WAITING]}, make_due)
