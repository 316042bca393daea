"""The reviewer by itself, as `jobqueue review` runs it."""

import asyncio
import secrets

from jobqueue.maintenance.heartbeat import Heartbeat
from jobqueue.maintenance.reviewer import Reviewer
from jobqueue.runtime.signals import stop_on_signals
from jobqueue.runtime.tasks import call_in, spawn
from jobqueue.store.backend import Backend


class LoneReviewer:
    """Starts on the running loop when it is created."""

    def __init__(self, backend: Backend, interval: float, lease: float) -> None:
        self._task = spawn(_review(backend, interval, lease))

    def stop(self, grace: object = None) -> None:
        call_in(self._task.get_loop(), lambda: self._task.cancelling() or self._task.cancel())

    async def wait(self) -> None:
        while not self._task.done() and not self._task.get_loop().is_closed():
            await asyncio.sleep(0.02)  # The caller may be on another loop.

    async def run(self) -> None:
        with stop_on_signals(self.stop):
            try:
                await asyncio.wait([self._task])
            finally:
                self.stop()
                await self.wait()
        if not self._task.cancelled():
            self._task.result()


async def _review(backend: Backend, interval: float, lease: float) -> None:
    store = await backend.store()
    await store.prepare(verify=True)
    reviewer_id = secrets.token_hex(4)
    facts = {"concurrency": 0, "running": 0, "names": [], "conditions": [], "paused": False}
    reviewer = Reviewer(store, reviewer_id, interval, lease, always=True)
    heartbeat = Heartbeat(store, reviewer_id, lambda: facts, {})
    for loop in (*reviewer.loops, heartbeat.loop):
        loop.start()
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.gather(*(loop.stop(patience=1) for loop in reviewer.loops))
        await heartbeat.leave()
