"""Running a function in a thread, also once the main thread has ended and `ThreadPoolExecutor` refuses all work."""

import asyncio
import collections
import contextlib
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, ClassVar, TypeVar

from jobqueue.runtime import greenlets

T = TypeVar("T")

_JOIN_PATIENCE = 10.0


def _start_or_call(function: Callable[[], None], name: str, *, daemon: bool) -> threading.Thread:
    thread = threading.Thread(target=function, name=name, daemon=daemon)
    try:
        thread.start()
    except RuntimeError:  # Python 3.12 starts no thread while it exits.
        function()
    return thread


def run_into(future: "Future[T]", function: Callable[..., T], *args: Any) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)


def in_daemon_thread(function: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
    """Like `asyncio.to_thread`, but it waits for no pool, and holds up no exit."""
    future: Future[T] = Future()
    _start_or_call(lambda: run_into(future, function, *args), "jobqueue-executor", daemon=True)
    return asyncio.wrap_future(future)


def in_this_thread(function: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
    future: Future[T] = Future()
    try:
        future.set_result(function(*args))
    except Exception as error:
        future.set_exception(error)
    return asyncio.wrap_future(future)


def replace_pool(loop: asyncio.AbstractEventLoop, run: Callable[..., "asyncio.Future[Any]"]) -> None:
    """For a loop of the queue's own, where nothing brings an executor."""
    vars(loop)["run_in_executor"] = lambda _, function, *args: run(function, *args)


def outlast_main_thread(loop: asyncio.AbstractEventLoop) -> None:
    """Give a loop's default executor, through which PyMongo connects, a stand-in for when it has shut down."""
    if "run_in_executor" in vars(loop):
        return
    usual = loop.run_in_executor

    def run_in_executor(executor: Executor | None, function: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        try:
            return usual(executor, function, *args)
        except (RuntimeError, ImportError):  # While one thread fails to import the pool, another finds it half made.
            if executor is not None or loop.is_closed():
                raise
            return in_daemon_thread(function, *args)

    vars(loop)["run_in_executor"] = run_in_executor


class SerialExecutor:
    """Calls functions one at a time, in a thread that lasts while there are any. They deal with their own errors."""

    _threads: ClassVar["weakref.WeakSet[threading.Thread]"] = weakref.WeakSet()

    @classmethod
    def join_all(cls) -> None:
        if threading.current_thread() is threading.main_thread():
            for thread in list(cls._threads):
                if thread.is_alive():
                    thread.join(_JOIN_PATIENCE)

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._calls: collections.deque[Callable[[], None]] = collections.deque()

    def submit(self, call: Callable[[], None]) -> None:
        with self._lock:
            self._calls.append(call)
            idle = len(self._calls) == 1
        if idle:
            self._threads.add(_start_or_call(self._run, self._name, daemon=False))

    def _run(self) -> None:
        pid, more = os.getpid(), True
        while more:
            with contextlib.suppress(BaseException):  # Such as SystemExit, which must not strand the calls behind it.
                self._calls[0]()
            greenlets.stop_if_forked(pid)
            with self._lock:
                self._calls.popleft()
                more = bool(self._calls)
