"""Seeing what handlers start on an event loop. Calls from any other code pass through as they are."""

import asyncio
import collections
import concurrent.futures
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Self

from jobqueue.runtime.executors import run_into
from jobqueue.worker.subtasks import Owner, Subtasks, is_pending, owner
from jobqueue.worker.threads import Threads

THREADS_PER_ATTEMPT = 32  # The most that asyncio's own default executor has.

_METHODS = ("create_task", "run_in_executor", "subprocess_exec", "subprocess_shell")

# A task that raises either of these ends its whole loop, so it raises a namesake instead.
_STAND_INS = {kind: type(kind.__name__, (BaseException,), {}) for kind in (SystemExit, KeyboardInterrupt)}


class Interception:
    """Wraps a loop's methods for as long as any worker runs on it. No loop has hooks for most of them."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._users = 0
        self._threads = Threads()
        self._shares: weakref.WeakKeyDictionary[Subtasks, _AttemptThreads] = weakref.WeakKeyDictionary()
        self._own = {name: value for name, value in vars(loop).items() if name in _METHODS}
        self._next = {name: getattr(loop, name) for name in _METHODS}
        vars(loop).update({name: getattr(self, name) for name in _METHODS}, _jobqueue_interception=self)

    @classmethod
    def on_running_loop(cls) -> "Interception":
        loop = asyncio.get_running_loop()
        interception: Interception = vars(loop).get("_jobqueue_interception") or cls(loop)
        interception._users += 1
        return interception

    def release(self) -> None:
        self._users -= 1
        attributes = vars(self._loop)
        # Where someone has wrapped these in turn, they stay.
        if not self._users and all(attributes.get(name) == getattr(self, name) for name in _METHODS):
            for name in (*_METHODS, "_jobqueue_interception"):
                del attributes[name]
            attributes.update(self._own)
            self._threads.close()

    def create_task(self, coro: Any, **options: Any) -> "asyncio.Task[Any]":
        context = options.get("context")
        subtasks = _subtasks_of(owner.get() if context is None else context.get(owner))
        if subtasks is None or not asyncio.iscoroutine(coro):
            return self._next["create_task"](coro, **options)  # type: ignore[no-any-return]
        task: asyncio.Task[Any] = self._next["create_task"](_Contained(coro), **options)
        subtasks.add(is_pending(task), task)
        return task

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> "asyncio.Future[Any]":
        if (subtasks := _subtasks_of(owner.get())) is None:
            return self._next["run_in_executor"](executor, func, *args)  # type: ignore[no-any-return]
        if executor is None:
            # The loop's default executor is small, the driver connects through it, and the exit waits for it.
            executor = self._shares.get(subtasks) or self._shares.setdefault(subtasks, _AttemptThreads(self._threads))
        call = executor.submit(func, *args)
        future = asyncio.wrap_future(call, loop=self._loop)
        subtasks.add(lambda: not call.done(), future)
        return future

    async def subprocess_exec(self, *args: Any, **options: Any) -> Any:
        return self._noted(*await self._next["subprocess_exec"](*args, **options))

    async def subprocess_shell(self, *args: Any, **options: Any) -> Any:
        return self._noted(*await self._next["subprocess_shell"](*args, **options))

    def _noted(self, transport: asyncio.SubprocessTransport, protocol: Any) -> Any:
        if (subtasks := _subtasks_of(owner.get())) is not None:
            subtasks.add(lambda: transport.get_returncode() is None and not self._loop.is_closed(), transport)
        return transport, protocol


def intercept_anyio() -> None:
    """anyio, which Starlette and httpx are built on, has threads of its own that no method of the loop sees."""
    module: Any = sys.modules.get("anyio.to_thread")
    if module is None or not hasattr(module, "run_sync") or hasattr(usual := module.run_sync, "jobqueue"):
        return

    @functools.wraps(usual)
    async def run_sync(func: Callable[..., Any], *args: Any, **options: Any) -> Any:
        if asyncio._get_running_loop() is None or (subtasks := _subtasks_of(owner.get())) is None:
            return await usual(func, *args, **options)
        running: set[str] = {"caller"}

        def call() -> Any:
            running.add("thread")
            try:
                return func(*args)
            finally:
                running.discard("thread")

        subtasks.add(lambda: bool(running))
        try:
            return await usual(call, **options)
        finally:
            running.discard("caller")

    vars(run_sync)["jobqueue"] = True
    module.run_sync = run_sync


def _subtasks_of(attempt: Owner | None) -> Subtasks | None:
    if attempt is not None and attempt.subtasks is None:
        attempt.subtasks = Subtasks()
    return None if attempt is None else attempt.subtasks


class _Contained(Coroutine[Any, Any, Any]):
    """A coroutine whose `sys.exit` reaches whoever awaits it, like any other exception."""

    __slots__ = ("_inner",)

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def send(self, value: Any) -> Any:
        return self._resume(self._inner.send, value)

    def throw(self, *error: Any) -> Any:
        return self._resume(self._inner.throw, *error)

    def close(self) -> None:
        self._inner.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)  # Debuggers and anyio read a coroutine's name and frame.

    @staticmethod
    def _resume(step: Callable[..., Any], *args: Any) -> Any:
        try:
            return step(*args)
        except (SystemExit, KeyboardInterrupt) as error:
            stand_in = _STAND_INS[SystemExit if isinstance(error, SystemExit) else KeyboardInterrupt]
            raise stand_in(*error.args).with_traceback(error.__traceback__) from None


class _AttemptThreads:
    """One attempt's share of the threads, so that no handler waits for another's blocking calls."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._calls: collections.deque[tuple[concurrent.futures.Future[Any], Any, Any]] = collections.deque()
        self._lock = threading.Lock()
        self._busy = 0

    def submit(self, function: Callable[..., Any], *args: Any) -> "concurrent.futures.Future[Any]":
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        with self._lock:
            self._calls.append((future, function, args))
            if self._busy < THREADS_PER_ATTEMPT:
                self._busy += 1
                self._threads.submit(self._serve)
        return future

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._calls:
                    self._busy -= 1
                    return
                future, function, args = self._calls.popleft()
            run_into(future, function, *args)
