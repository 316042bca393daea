"""The inside of a child process of `executor="process"`."""

import contextlib
import contextvars
import functools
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
from jobqueue.worker.invoke import invoke
from jobqueue.worker.routes import Route

T = TypeVar("T")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _ParentLink(Link):
    """Asks the worker to do the writing. Its coroutines never suspend."""

    __slots__ = ("_doc", "_lock", "_pipe")

    def __init__(self, pipe: Connection, doc: Doc) -> None:
        self._pipe: Connection | None = pipe
        self._doc = doc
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


def serve(pipe: Connection) -> None:
    _stand_apart()
    with contextlib.suppress(EOFError, OSError):
        while True:
            code, doc = pipe.recv()
            pipe.send(("done", *contextvars.Context().run(_run, pipe, code, doc)))
            for stream in (sys.stdout, sys.stderr):
                if stream is not None:
                    stream.flush()  # The child ends by being killed.


def _run(pipe: Connection, code: bytes, doc: Doc) -> tuple[outcomes.Outcome, bytes | None]:
    """Returns the outcome, and the exception too if it can be pickled."""
    link = _ParentLink(pipe, doc)
    try:
        route, arounds = _load(code)
        pipe.send(("started",))
        value = invoke(route, arounds, (Job if route.is_async else SyncJob)(doc, link))
        return outcomes.of_return(value, route.signature), None
    except BaseException as error:
        outcome = outcomes.of_exception(error)
        try:
            return outcome, pickle.dumps(error)
        except Exception:
            return outcome, b""
    finally:
        link.close()


@functools.cache
def _load(code: bytes) -> tuple[Route, list[Callable[[Any], Any]]]:
    function, is_task, arounds = pickle.loads(code)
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
