"""The tasks, threads and subprocesses that an async handler starts, which cancelling its own task does not end."""

import asyncio
import contextlib
import contextvars
import math
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeAlias

from jobqueue.runtime.clock import monotonic

IsRunning: TypeAlias = Callable[[], bool]
AnyFuture: TypeAlias = "asyncio.Future[Any]"

_WIND_DOWN = 0.2  # Most of what was cancelled ends within a turn or two of the loop.
_BENEFIT_OF_DOUBT = 60.0  # For what the handler may have meant to wait for, or may have meant to last.


@dataclass(slots=True, eq=False)
class _Subtask:
    is_running: IsRunning
    handle: Any  # A task, a thread's future, a subprocess's transport, or None for a thread of anyio.
    parent: "AnyFuture | None"
    awaited: bool = False
    owned: bool = False  # Only `gather`, `wait` or the like was waiting for it.
    doubted_until: float = -math.inf

    @property
    def is_task(self) -> bool:
        return isinstance(self.handle, asyncio.Task)

    @property
    def is_cancelled(self) -> bool:
        return bool(
            self.handle.cancelling() if self.is_task else asyncio.isfuture(self.handle) and self.handle.cancelled()
        )

    @property
    def is_attached(self) -> bool:
        return self.awaited or self.is_cancelled or not self.is_running()

    def counts(self) -> bool:
        return self.is_running() and (self.is_attached or monotonic() < self.doubted_until)


class Subtasks:
    """Those of one attempt. One that the handler neither waits for nor cancels is detached, with all that it starts."""

    __slots__ = ("__weakref__", "_all", "_prune_at", "closed")

    def __init__(self) -> None:
        self.closed = False
        self._all: dict[object, _Subtask] = {}
        self._prune_at = 16

    def add(self, is_running: IsRunning, handle: object = None) -> None:
        """Without a `handle`, its caller is known to wait for it."""
        if self.closed:
            return
        if len(self._all) >= self._prune_at:
            self._all = {key: each for key, each in self._all.items() if each.is_running()}
            self._prune_at = 2 * len(self._all) + 16
        parent = asyncio.current_task() if asyncio._get_running_loop() else None
        subtask = _Subtask(is_running, handle, parent, awaited=handle is None)
        self._all[subtask if handle is None else handle] = subtask

    def note_awaited(self) -> None:
        """Call this before the handler is cancelled: it stops waiting then."""
        for each in self._all.values():
            if asyncio.isfuture(each.handle) and (waiters := _callbacks(each.handle) - {"other"}):
                each.awaited = True
                # A task that awaits it may be another job's. One of this job passes its own cancellation on.
                each.owned |= waiters == {"gather"}

    def after_failure(self, error: BaseException) -> None:
        """Cancel the tasks that the handler was waiting for, as a `TaskGroup` would."""
        self.note_awaited()
        frames = list(_frames(error))
        in_variables = {id(_handle_of(value)) for frame in frames for value in _values(frame)}
        waited_for = {id(_handle_of(frame.f_locals.get("self"))) for frame in frames if _waits_for_process(frame)}
        for each in self._all.values():
            if id(each.handle) in waited_for:
                each.awaited = True
            # A callback of the handler's own is how a task is kept alive once it is left to itself.
            elif id(each.handle) in in_variables and (
                not asyncio.isfuture(each.handle) or "other" not in _callbacks(each.handle)
            ):
                each.doubted_until = monotonic() + _BENEFIT_OF_DOUBT
        spared: set[object] = set()  # With all that they have started.
        for each in self._left():
            if each.parent in spared or not (each.owned or each.is_cancelled):
                spared.add(each.handle)
            elif each.is_task and not each.is_cancelled:
                each.handle.cancel()

    def left_running(self) -> list[IsRunning]:
        """Those that the handler did not detach."""
        return [each.counts for each in self._left()]

    async def wind_down(self) -> None:
        until, pause = monotonic() + _WIND_DOWN, 0.0
        while self._left() and monotonic() < until:
            await asyncio.sleep(pause)
            pause = min(2 * pause + 0.001, 0.02)

    def kill(self) -> None:
        for each in self._left():
            if each.is_task:
                kill(each.handle)

    def _left(self) -> list[_Subtask]:
        belongs: dict[object, bool] = {}
        for key, each in self._all.items():  # A parent comes before its children.
            belongs[key] = (each.is_attached or each.counts()) and belongs.get(each.parent, True)
        return [each for key, each in self._all.items() if belongs[key] and each.is_running()]


class Owner:
    """What the code of a handler belongs to. Most handlers start nothing, so `subtasks` is made when one does."""

    __slots__ = ("subtasks",)

    subtasks: Subtasks | None


owner: contextvars.ContextVar[Owner | None] = contextvars.ContextVar("owner", default=None)


def is_pending(task: AnyFuture) -> IsRunning:
    return lambda: not task.done() and not task.get_loop().is_closed()


def kill(task: "asyncio.Task[Any]") -> None:
    """End a task that ignores cancellation, and would keep its loop from closing."""
    with contextlib.suppress(BaseException):  # Its clean-up may raise anything, now that it cannot wait.
        if (coroutine := task.get_coro()) is not None:
            coroutine.close()
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    task.cancel()


def _callbacks(future: Any) -> set[str]:
    """Who hears when it ends: a `task`, `shield`, `gather` and its kind, or some `other` code, such as a task group."""
    kinds = set()
    for callback, _ in future._callbacks or ():
        function = getattr(callback, "func", callback)
        module = getattr(function, "__module__", None)
        if isinstance(getattr(function, "__self__", None), asyncio.Task):
            kinds.add("task")
        elif module == "asyncio.tasks":
            kinds.add("shield" if function.__qualname__.startswith("shield") else "gather")
        elif module != "asyncio.futures":
            kinds.add("other")
    return kinds


def _frames(error: BaseException | None) -> Iterator[FrameType]:
    for _ in range(10):
        if error is None:
            return
        yield from (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        error = error.__context__


def _values(frame: FrameType) -> Iterator[object]:
    for value in list(frame.f_locals.values()):
        yield value
        if type(value) in (list, tuple, set, dict) and len(value) <= 10_000:
            yield from [*value, *value.values()] if type(value) is dict else list(value)


def _handle_of(value: object) -> object:
    return vars(value)["_transport"] if type(value) is asyncio.subprocess.Process else value


def _waits_for_process(frame: FrameType) -> bool:
    return frame.f_code.co_qualname in ("Process.wait", "Process.communicate")
