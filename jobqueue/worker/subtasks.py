"""The tasks, threads and subprocesses that an async handler starts, which cancelling its own task does not end."""

import asyncio
import contextvars
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from jobqueue.runtime.clock import monotonic

IsRunning: TypeAlias = Callable[[], bool]
AnyFuture: TypeAlias = "asyncio.Future[Any]"

_WIND_DOWN = 0.2  # Most of what was cancelled ends within a turn or two of the loop.


@dataclass(slots=True, eq=False)
class _Subtask:
    is_running: IsRunning
    future: "AnyFuture | None"  # A subprocess has none, nor has a thread of anyio.
    parent: "AnyFuture | None"
    awaited: bool = False

    @property
    def is_cancelled(self) -> bool:
        future = self.future
        return future is not None and (
            future.cancelled() or (isinstance(future, asyncio.Task) and future.cancelling() > 0)
        )


class Subtasks:
    """Those of one attempt. One that the handler neither waits for nor cancels is detached, with all that it starts."""

    __slots__ = ("__weakref__", "_all", "_prune_at", "closed")

    def __init__(self) -> None:
        self.closed = False
        self._all: dict[object, _Subtask] = {}
        self._prune_at = 16

    def add(self, is_running: IsRunning, future: "AnyFuture | None" = None, *, awaited: bool = False) -> None:
        if self.closed:
            return
        if len(self._all) >= self._prune_at:
            self._all = {key: each for key, each in self._all.items() if each.is_running()}
            self._prune_at = 2 * len(self._all) + 16
        parent = asyncio.current_task() if asyncio._get_running_loop() else None
        subtask = _Subtask(is_running, future, parent, awaited)
        self._all[subtask if future is None else future] = subtask

    def note_awaited(self, with_subprocesses: bool) -> None:
        """Call this when the handler fails, and before it is cancelled: it stops waiting then."""
        for each in self._all.values():
            each.awaited |= with_subprocesses if each.future is None else _has_waiter(each.future)

    def left_running(self) -> list[IsRunning]:
        """Those that the handler did not detach."""
        attached: dict[object, bool] = {}
        for key, each in self._all.items():  # A parent comes before its children.
            ended = not each.is_running()
            attached[key] = (ended or each.awaited or each.is_cancelled) and attached.get(each.parent, True)
        return [each.is_running for key, each in self._all.items() if attached[key] and each.is_running()]

    async def wind_down(self) -> None:
        until, pause = monotonic() + _WIND_DOWN, 0.0
        while self.left_running() and monotonic() < until:
            await asyncio.sleep(pause)
            pause = min(2 * pause + 0.001, 0.02)

    def kill(self) -> None:
        running = set(self.left_running())
        for each in list(self._all.values()):
            if each.is_running in running and isinstance(each.future, asyncio.Task):
                kill(each.future)


class Owner:
    """What the code of a handler belongs to. Most handlers start nothing, so `subtasks` is made when one does."""

    __slots__ = ("subtasks",)

    subtasks: Subtasks | None


owner: contextvars.ContextVar[Owner | None] = contextvars.ContextVar("owner", default=None)


def is_pending(task: AnyFuture) -> IsRunning:
    return lambda: not task.done() and not task.get_loop().is_closed()


def kill(task: "asyncio.Task[Any]") -> None:
    """End a task that ignores cancellation, and would keep its loop from closing."""
    try:
        if (coroutine := task.get_coro()) is not None:
            coroutine.close()
    except BaseException:  # Its clean-up may raise anything, now that it cannot wait.
        pass
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    task.cancel()


def _has_waiter(future: AnyFuture) -> bool:
    """Whether a task awaits it, directly or through one of asyncio's functions, such as `gather` or `wait`."""
    for callback, _ in future._callbacks or ():
        waiting_task = isinstance(getattr(callback, "__self__", None), asyncio.Task | asyncio.TaskGroup)
        if waiting_task or getattr(getattr(callback, "func", callback), "__module__", None) == "asyncio.tasks":
            return True
    return False
