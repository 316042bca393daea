"""Work that concurrent callers share, and that none of them cancels by leaving."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from jobqueue.runtime.tasks import spawn


class SingleFlight:
    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._work = work
        self._task: asyncio.Task[None] | None = None

    def start(self) -> "asyncio.Task[None]":
        if self._task is None or self._task.done():
            self._task = spawn(self._work())
            self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._task

    async def join(self) -> None:
        await asyncio.shield(self.start())

    async def wait(self) -> None:
        """Until a run that is under way has ended, however it ends."""
        if self._task is not None:
            await asyncio.wait([self._task])
