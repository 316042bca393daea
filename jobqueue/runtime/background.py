"""Event loops in daemon threads, for blocking callers and for work that a busy handler must not hold up."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import math
import os
import sys
import threading
import weakref
from collections.abc import Coroutine
from typing import Any, TypeVar

from jobqueue.model.errors import InvalidConfig, QueueUnavailable
from jobqueue.runtime import event_loops, greenlets
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.executors import SerialExecutor, in_daemon_thread, in_this_thread, replace_pool
from jobqueue.runtime.fork import after_fork, is_uwsgi_master, notice_fork

T = TypeVar("T")

_CHECK_EVERY = 1.0
_loops: "weakref.WeakSet[asyncio.AbstractEventLoop]" = weakref.WeakSet()


def is_background(loop: asyncio.AbstractEventLoop) -> bool:
    return loop in _loops


def _new_loop() -> asyncio.AbstractEventLoop:
    _loops.add(loop := event_loops.new_event_loop())
    return loop


class _LoopThread:
    def __init__(self, name: str, real: bool) -> None:
        self._name = name
        self._real = real and greenlets.is_patched()
        self.ended = False
        if not self._real:
            self.loop = _new_loop()

    def start(self) -> None:
        if self._real:
            greenlets.start_real_thread(self._run, lambda: hasattr(self, "loop"))
        else:
            threading.Thread(target=self._run, name=self._name, daemon=True).start()

    def discard(self) -> None:
        if not self._real:
            self.loop.close()

    def _run(self) -> None:
        try:
            if self._real:
                loop = _new_loop()  # Its selector belongs to the thread that makes it.
                # At exit the main thread joins a pool's greenlets, and it cannot switch to this thread's.
                replace_pool(loop, in_daemon_thread)
                self.loop = loop
            while True:
                # asyncio hands these to the task's caller, and then lets them end the loop as well.
                with contextlib.suppress(SystemExit, KeyboardInterrupt):
                    self.loop.run_forever()
        finally:
            self.ended = True


class Background:
    """Starts on first use, and afresh in a forked child. A `real` one is no greenlet under gevent."""

    def __init__(self, name: str, *, real: bool = False) -> None:
        self._real = real
        self._name = name
        self._lock = threading.Lock()
        self._thread: _LoopThread | None = None
        self._inherited: list[object] = []
        self._tasks_at_fork: list[object] = []
        after_fork(self._forget)
        if hasattr(os, "register_at_fork"):  # In a child, Python 3.14 no longer lists the forking thread's tasks.
            os.register_at_fork(before=self._hold_tasks, after_in_parent=self._tasks_at_fork.clear)

    def _hold_tasks(self) -> None:
        if (thread := self._thread) is not None and hasattr(thread, "loop"):
            self._tasks_at_fork += asyncio.all_tasks(thread.loop)

    def _forget(self) -> None:
        if self._thread is not None:
            # Collecting the parent's tasks would run their clean-up here, on a selector that both processes share.
            self._inherited += self._thread.loop, asyncio.all_tasks(self._thread.loop), *self._tasks_at_fork
        self._lock, self._thread = threading.Lock(), None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._started().loop

    def runs(self, loop: asyncio.AbstractEventLoop) -> bool:
        notice_fork()
        return self._thread is not None and self._thread.loop is loop

    def submit(self, work: Coroutine[Any, Any, T]) -> "concurrent.futures.Future[T]":
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def block(self, work: Coroutine[Any, Any, T], timeout: float = math.inf) -> T:
        """Wait for the work. Raises `QueueUnavailable` after `timeout` seconds, or once nothing can finish it."""
        try:
            thread = self._for_blocking()
        except BaseException:
            work.close()
            raise
        if thread is None:
            return _run_here(work, timeout)
        future = asyncio.run_coroutine_threadsafe(work, thread.loop)
        deadline = monotonic() + timeout
        try:
            while not _ends_within(future, _CHECK_EVERY):
                if thread is not self._thread or thread.ended:
                    raise QueueUnavailable(f"the thread {self._name} ended during the call")
                if monotonic() > deadline:
                    raise _overdue(timeout)
            return future.result()
        except BaseException:
            future.cancel()  # Ctrl-C ends the wait, and the work with it.
            raise

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(contextvars.Context().run(self.submit, work))

    def _started(self) -> _LoopThread:
        notice_fork()
        if (thread := self._thread) is not None and not thread.ended:
            return thread
        fresh = _LoopThread(self._name, self._real)
        # Nothing waits under the lock: gevent may have patched since it was made, and would switch there.
        with self._lock:
            if first := self._thread is thread:
                self._thread = fresh
        if not first:
            fresh.discard()
            return self._started()
        try:
            fresh.start()
        except RuntimeError:
            self._thread = None
            fresh.discard()
            raise
        return fresh

    def _for_blocking(self) -> _LoopThread | None:
        """The thread, unless the caller must do without one."""
        running = asyncio._get_running_loop()
        if running is not None and self.runs(running):
            raise InvalidConfig("a blocking call from this callback would wait for itself; make it afterwards")
        if sys.is_finalizing():  # As in a `__del__`. Daemon threads look alive, and never run again.
            raise QueueUnavailable("the interpreter has shut down; use the queue earlier, as in an atexit callback")
        if running is None and is_uwsgi_master():
            return None
        try:
            return self._started()
        except RuntimeError:  # Python 3.12 starts no thread while it exits.
            if running is None:
                return None
            raise


def _ends_within(future: "concurrent.futures.Future[Any]", seconds: float) -> bool:
    try:
        future.exception(seconds)
    except TimeoutError:
        return False
    return True


def _run_here(work: Coroutine[Any, Any, T], timeout: float) -> T:
    """On a loop of its own, which leaves no connection and no thread behind."""
    loop = _new_loop()
    replace_pool(loop, in_this_thread)
    task = loop.create_task(work)
    try:
        if not loop.run_until_complete(asyncio.wait([task], timeout=None if timeout == math.inf else timeout))[0]:
            raise _overdue(timeout)
        return task.result()
    finally:
        event_loops.cancel_tasks(loop)
        loop.close()
        SerialExecutor.join_all()


def _overdue(timeout: float) -> QueueUnavailable:
    return QueueUnavailable(f"the call had no answer within {timeout:g} s")


blocking_calls = Background("jobqueue-calls")
keeper = Background("jobqueue-keeper", real=True)
