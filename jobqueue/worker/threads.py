"""Threads for `def` handlers. Unlike a `ThreadPoolExecutor`'s, a stuck one holds neither a slot nor the exit."""

import asyncio
import collections
import concurrent.futures
import contextlib
import contextvars
import ctypes
import queue
import threading
from collections.abc import Callable
from typing import Any

from jobqueue.model.errors import JobStopped


class Interrupted(BaseException):
    """Raised in a thread that has not stopped by itself. `except Exception` does not swallow it."""


class Call:
    """One function call in a thread, in the context of the task that awaits it."""

    __slots__ = ("_begun", "_context", "_function", "_lock", "_pool", "_thread", "_wanted", "ending", "future", "over")

    def __init__(self, pool: "Threads", function: Callable[[], Any]) -> None:
        self._pool = pool
        self._function = function
        self._context = contextvars.copy_context()
        self._lock = threading.Lock()
        self._thread: int | None = None
        self._begun = False
        self._wanted = True
        self.over = False
        self.ending: tuple[Any, BaseException | None] = (None, None)
        self.future: asyncio.Future[tuple[Any, BaseException | None]] = pool.loop.create_future()

    def run(self) -> None:
        try:
            try:
                self._begun = True
                self._thread = threading.get_ident()
                if not self._wanted:
                    raise JobStopped("the attempt ended before a thread was free")
                self.ending = (self._context.run(self._function), None)
            finally:
                with self._lock:
                    thread, self._thread = self._thread, None
                if not self._wanted:
                    _raise_in(thread, None)  # Withdraws an interruption that came too late.
        except BaseException as error:
            self._thread = None
            self.ending = (None, error)
        self.over = True
        self._pool.report(self)

    def is_running(self) -> bool:
        return self._begun and not self.over

    def withdraw(self) -> None:
        """End a call at once if no thread has begun it. Both sides write before they read, so it cannot begin now."""
        self._wanted = False
        if not self._begun and not self.future.done():
            self.future.set_result((None, JobStopped("the attempt ended before a thread was free")))

    def interrupt(self) -> None:
        with self._lock:
            self._wanted = False
            _raise_in(self._thread, Interrupted)

    async def result(self) -> Any:
        value, error = await self.future
        if error is None:
            return value
        try:
            # A coroutine would turn a bare StopIteration into a RuntimeError with no hint of its origin.
            raise (RuntimeError("the handler raised StopIteration") if isinstance(error, StopIteration) else error)
        finally:
            del (error, self.future, self.ending)  # Breaks the cycle that would keep the handler's locals alive.


def _raise_in(thread: int | None, error: type[BaseException] | None) -> None:
    if thread is not None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error and ctypes.py_object(error))


class Threads:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._ended: collections.deque[Call] = collections.deque()
        self._lock = threading.Lock()
        self._unstarted = 0
        self._free = 0  # Threads that are not in a call.
        self._delivering = False

    def start(self, function: Callable[[], Any], executor: concurrent.futures.Executor | None = None) -> Call:
        call = Call(self, function)
        (self if executor is None else executor).submit(call.run)
        return call

    def submit(self, function: Callable[[], None]) -> None:
        """Run a function that does not raise."""
        self._calls.put(function)
        with self._lock:
            self._unstarted += 1
            self._keep_one_free()

    def report(self, call: Call) -> None:
        self._ended.append(call)
        if not self._delivering:  # One wake-up of the loop serves every call that ends before it.
            self._delivering = True
            with contextlib.suppress(RuntimeError):
                self.loop.call_soon_threadsafe(self._deliver)

    def close(self) -> None:
        self._calls.put(None)

    def _keep_one_free(self) -> None:
        # Each thread that takes a call starts the next if need be, so quick handlers share a few threads.
        if self._unstarted > 0 and not self._free:
            threading.Thread(target=self._serve, name="jobqueue-handler", daemon=True).start()
            self._free += 1

    def _serve(self) -> None:
        while (call := self._calls.get()) is not None:
            with self._lock, contextlib.suppress(RuntimeError):  # Out of threads: calls wait for one.
                self._unstarted -= 1
                self._free -= 1
                self._keep_one_free()
            call()
            del call
            with self._lock:
                self._free += 1
        self._calls.put(None)

    def _deliver(self) -> None:
        self._delivering = False
        while self._ended:
            call = self._ended.popleft()
            if (future := getattr(call, "future", None)) and not future.done():
                future.set_result(call.ending)
