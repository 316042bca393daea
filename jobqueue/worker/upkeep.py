"""A worker's services on the keeper's loop, with a connection of their own."""

import asyncio
import functools
from collections.abc import Callable

from jobqueue.maintenance.heartbeat import Heartbeat
from jobqueue.maintenance.reviewer import Reviewer, review
from jobqueue.maintenance.scheduler import Scheduler
from jobqueue.model.document import Doc
from jobqueue.runtime.loop import OnError
from jobqueue.runtime.tasks import call_in
from jobqueue.store.store import Store
from jobqueue.worker.config import Config
from jobqueue.worker.dispatcher import Dispatcher
from jobqueue.worker.leases import Leases
from jobqueue.worker.outlook import BRISK_POLL
from jobqueue.worker.slots import Slots
from jobqueue.worker.writer import Writer

_SCHEDULES_POLL = 30.0


class Upkeep:
    """Create it, and call its coroutines, on the keeper's loop."""

    def __init__(
        self,
        store: Store,
        worker_id: str,
        config: Config,
        parts: tuple[Dispatcher, Slots, Writer],
        facts: Callable[[], Doc],
        worker_loop: asyncio.AbstractEventLoop,
        on_error: OnError,
    ) -> None:
        dispatcher, slots, writer = parts
        feed = dispatcher.outlook.feed
        self.leases = Leases(store, writer.held, dispatcher.claimer.under_way, config.lease, worker_loop, on_error)
        dispatcher.on_slow_lease = functools.partial(call_in, asyncio.get_running_loop(), self.leases.loop.wake)
        self.heartbeat = Heartbeat(store, worker_id, facts, slots.totals)
        self.reviewer = Reviewer(store, worker_id, config.master_interval, config.lease) if config.master else None
        self._scheduler = Scheduler(store, lambda: _SCHEDULES_POLL if feed.prompt else BRISK_POLL)
        self._store = store
        self._unsubscribe = store.hub.subscribe("meta", lambda _: self._scheduler.loop.wake())
        self.loops = [self.leases.loop, self.heartbeat.loop, self._scheduler.loop]
        self.loops += self.reviewer.loops if self.reviewer else []

    async def start(self) -> None:
        await self.heartbeat.step()
        for loop in self.loops:
            loop.start()

    async def catch_up(self) -> None:
        """Do now what would be done soon, for a worker that is about to end for want of work."""
        await self._scheduler.step()
        if self.reviewer is not None:
            await review(self._store)

    async def stop_scheduling(self) -> None:
        await self._scheduler.loop.stop(patience=1)

    async def stop(self) -> None:
        self._unsubscribe()
        await asyncio.gather(*(loop.stop(patience=0.5) for loop in self.loops))
        await self.heartbeat.leave()
