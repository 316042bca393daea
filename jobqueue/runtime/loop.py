"""The one way to run a background loop: a service supplies a step."""

import asyncio
import logging
import math
import random
from collections.abc import Awaitable, Callable

from jobqueue.model.errors import JobQueueError
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import cancel, spawn

log = logging.getLogger("jobqueue")

OnError = Callable[[Exception], None]

_LONGEST_SLEEP = 3600.0
_OVERDUE_AFTER = 60.0


class Backoff:
    """Logs a run of failures without flooding, and spaces the tries."""

    def __init__(self, activity: str, on_error: OnError | None = None) -> None:
        self.longest = 2.0
        self.activity = activity
        self.on_error = on_error
        self.failures = 0

    async def after(self, error: Exception) -> None:
        self.failures += 1
        if self.failures.bit_count() == 1:
            expected = isinstance(error, JobQueueError)
            log.warning("%s failed, trying again: %s", self.activity, error, exc_info=not expected)
        if self.on_error is not None:
            self.on_error(error)
        await asyncio.sleep(min(0.025 * 2 ** min(self.failures, 10), self.longest) * random.uniform(0.5, 1))

    def succeeded(self) -> None:
        if self.failures:
            log.info("%s works again", self.activity)
            self.failures = 0


class Loop:
    """Calls `step` again after the seconds that it returns, or at once on `wake`."""

    def __init__(self, activity: str, step: Callable[[], Awaitable[float]], on_error: OnError | None = None) -> None:
        self.backoff = Backoff(activity, on_error)
        self.healthy_until = math.inf
        self._step = step
        self._woken = asyncio.Event()
        self._ending = False
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = spawn(self._run())

    @property
    def woken(self) -> bool:
        return self._woken.is_set()

    def wake(self) -> None:
        self._woken.set()

    async def stop(self, patience: float = 0) -> None:
        """End the loop, giving a step that is under way `patience` seconds."""
        self._ending = True
        self.wake()
        if self._task is not None and patience:
            await asyncio.wait([self._task], timeout=patience)
        await cancel(self._task)
        self.healthy_until = math.inf

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while not self._ending:
            self._woken.clear()
            self.healthy_until = min(self.healthy_until, monotonic() + _OVERDUE_AFTER)  # It may have been idle.
            try:
                pause = await self._step()
            except Exception as error:
                await self.backoff.after(error)
                continue
            self.backoff.succeeded()
            self.healthy_until = monotonic() + max(pause, 0) + _OVERDUE_AFTER
            if pause <= 0 or self._woken.is_set():
                await asyncio.sleep(0)
            elif pause == math.inf:
                await self._woken.wait()
            else:
                timer = loop.call_later(min(pause, _LONGEST_SLEEP), self.wake)
                try:
                    await self._woken.wait()
                finally:
                    timer.cancel()
