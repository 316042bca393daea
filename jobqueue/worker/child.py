"""The inside of a child process of `executor="process"`."""

import asyncio
import contextlib
import contextvars
import functools
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from jobqueue.model import outcomes, reports
from jobqueue.model.document import Doc
from jobqueue.model.errors import JobStopped
from jobqueue.model.job import Job, Link, SyncJob
from jobqueue.runtime.executors import in_daemon_thread
from jobqueue.worker import child_logs
from jobqueue.worker.interception import Interception, intercept_anyio
from jobqueue.worker.invoke import invoke
from jobqueue.worker.routes import Route
from jobqueue.worker.subtasks import Owner, Subtasks, owner

T = TypeVar("T")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _ParentLink(Link, Owner):
    """Asks the worker to do the writing. Its coroutines never suspend."""

    __slots__ = ("_doc", "_lock", "_pipe")

    def __init__(self, pipe: Connection, doc: Doc) -> None:
        self._pipe: Connection | None = pipe
        self._doc = doc
        self.subtasks = None
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self._pipe = None

    async def report(self, kind: str, *values: Any) -> None:
        change = reports.report(self._doc, time.time(), kind, *values)
        self._ask("report", kind, change)
        change.apply(self._doc)

    async def parents(self, doc: Doc) -> list[Doc]:
        docs: list[Doc] = self._ask("parents", {"parents": doc.get("parents", [])})
        return docs

    def block(self, call: Coroutine[Any, Any, T]) -> T:
        if asyncio._get_running_loop() is _runner.loop is not None:
            return call  # type: ignore[return-value]  # A `def` handler returned a coroutine, which awaits this.
        try:
            call.send(None)
        except StopIteration as done:
            value: T = done.value
            return value
        raise AssertionError("a call to the worker suspended")

    def _ask(self, *request: Any) -> Any:
        with self._lock:
            if self._pipe is None:
                raise JobStopped("the attempt has ended")
            self._pipe.send(request)
            value, error = self._pipe.recv()
        if error is not None:
            raise error
        return value


class _Runner:
    """One loop for all of a child's jobs, as what a module keeps, such as a client, belongs to the first it meets."""

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self.new_loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop

    def finish(self, work: Coroutine[Any, Any, T]) -> T:
        if self.loop is None:
            self.loop = self.new_loop()
            self.loop.run_until_complete(self._intercept())
        return self.loop.run_until_complete(work)

    def receive(self, pipe: Connection) -> Any:
        """Wait for the next job. Tasks that handlers have detached go on meanwhile."""
        if self.loop is not None and asyncio.all_tasks(self.loop):
            return self.loop.run_until_complete(self._receive_aside(pipe))
        return pipe.recv()

    @staticmethod
    async def _receive_aside(pipe: Connection) -> Any:
        return await in_daemon_thread(pipe.recv)

    @staticmethod
    async def _intercept() -> None:
        Interception.on_running_loop()


_runner = _Runner()


def serve(pipe: Connection, log_pipe: Connection, logging_set_up: child_logs.SetUp, uses_uvloop: bool) -> None:
    _stand_apart()
    logs = child_logs.Sender(log_pipe, logging_set_up)
    if uses_uvloop:
        _runner.new_loop = importlib.import_module("uvloop").new_event_loop
    with contextlib.suppress(EOFError, OSError):
        while True:
            code, doc = _runner.receive(pipe)
            link = _ParentLink(pipe, doc)
            outcome, error = contextvars.Context().run(_run, pipe, link, code, doc, logs)
            is_spent = _has_work_left(link.subtasks)
            for stream in (sys.stdout, sys.stderr):
                if stream is not None:
                    stream.flush()  # The child ends by being killed.
            pipe.send(("done", outcome, error, is_spent))


def _run(
    pipe: Connection, link: _ParentLink, code: bytes, doc: Doc, logs: child_logs.Sender
) -> tuple[outcomes.Outcome, bytes | None]:
    """Returns the outcome, and the exception too if it can be pickled."""
    signature = None
    try:
        route, arounds = _load(code, logs)
        signature = route.signature
        pipe.send(("started",))
        job = (Job if route.is_async else SyncJob)(doc, link)
        value = invoke(route, arounds, job, lambda work: _runner.finish(_owned(link, work)))
        return outcomes.of_return(value, signature), None
    except BaseException as error:
        outcome = outcomes.of_exception(error, signature)
        try:
            return outcome, pickle.dumps(error)
        except Exception:
            return outcome, b""
    finally:
        link.close()


async def _owned(link: _ParentLink, work: Coroutine[Any, Any, T]) -> T:
    owner.set(link)
    intercept_anyio()
    try:
        return await work
    except BaseException as error:
        if link.subtasks is not None:
            link.subtasks.after_failure(error)
        raise


def _has_work_left(subtasks: Subtasks | None) -> bool:
    """Then the worker kills this child before it lets go of the job."""
    if subtasks is None:
        return False
    _runner.finish(subtasks.wind_down())
    subtasks.closed = True
    return bool(subtasks.left_running())


@functools.cache
def _load(code: bytes, logs: child_logs.Sender) -> tuple[Route, list[Callable[[Any], Any]]]:
    function, is_task, arounds = pickle.loads(code)
    logs.take_over()
    if not is_task:
        return Route(function), arounds
    from jobqueue.model.signature import Signature

    return Route(function, Signature(function)), arounds


def _stand_apart() -> None:
    """Lead a process group, so that one kill ends a handler's subprocesses too. The worker decides when."""
    if hasattr(os, "setsid"):
        os.setsid()
        os.register_at_fork(after_in_child=lambda: _handle_signals(signal.SIG_DFL))
    # A handler rather than SIG_IGN, which the programs that a job starts would inherit.
    _handle_signals(lambda *_: None)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    threading.Thread(target=_end_with_worker, daemon=True).start()


def _handle_signals(handler: Any) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, handler)


def _end_with_worker() -> None:
    if (worker := multiprocessing.parent_process()) is not None:
        worker.join()
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(1)
