"""The worker's side of `executor="process"`: reused children that can be killed one by one."""

import asyncio
import contextlib
import multiprocessing
import os
import pickle
import pkgutil
import signal
import threading
from collections.abc import Callable, Sequence
from multiprocessing import resource_tracker
from typing import Any

from jobqueue.model.document import Doc
from jobqueue.model.errors import InvalidConfig, JobQueueError
from jobqueue.model.outcomes import Outcome
from jobqueue.worker import child_logs
from jobqueue.worker.child import STOP_SIGNALS, serve
from jobqueue.worker.routes import Route


class ChildCrashed(JobQueueError):
    """The process that ran the handler ended without an outcome."""


class _TaskFunction:
    """Pickles a task's function, whose own name the `Task` has taken."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}:{function.__qualname__}.function"
        if pkgutil.resolve_name(self._name) is not function:
            raise AttributeError(f"{function.__qualname__} is another object in its module")

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._name,)


def pack_code(route: Route, arounds: Sequence[Callable[[Any], Any]]) -> bytes:
    """What a child needs to find the handler. It goes down a pipe, never into the database."""
    is_task = route.signature is not None
    try:
        try:
            return pickle.dumps((route.function, is_task, arounds))
        except pickle.PicklingError:
            if not is_task:
                raise
            return pickle.dumps((_TaskFunction(route.function), is_task, arounds))
    except Exception as error:
        raise InvalidConfig(
            f'executor="process" needs the handler and each plain `around` at the top level of a module: {error}'
        ) from None


class Child:
    def __init__(self, uses_uvloop: bool) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        logs, their_logs = context.Pipe(duplex=False)
        for end in (self._pipe, theirs) if os.name == "posix" else ():
            os.set_blocking(end.fileno(), True)  # gevent's sockets, from which the pipe is made, do not block.
        arguments = (theirs, their_logs, child_logs.set_up(), uses_uvloop)
        self._process = context.Process(target=serve, args=arguments, name="jobqueue-child")
        self.killed = False
        if hasattr(signal, "pthread_sigmask"):
            # Held back until the child has its own group, so that Ctrl-C cannot end it while it starts.
            resource_tracker.ensure_running()
            before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            try:
                self._process.start()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, before)
        else:
            self._process.start()
        theirs.close()
        their_logs.close()
        self._logs = child_logs.receive(logs)

    @property
    def alive(self) -> bool:
        return not self.killed and self._process.is_alive()

    def run(self, code: bytes, doc: Doc, on_start: Callable[[], None], answer: Callable[..., Any]) -> Outcome:
        """Blocks until the handler ends. Its exception is raised here, carrying its `outcome`."""
        try:
            self._pipe.send((code, doc))
            while (message := self._receive())[0] != "done":
                if message[0] == "started":
                    on_start()
                    continue
                try:
                    self._pipe.send((answer(*message), None))
                except JobQueueError as error:
                    self._pipe.send((None, error))
        except (EOFError, OSError):
            self._process.join(1)
            self.kill()
            raise ChildCrashed(f"the handler's process ended with exit code {self._process.exitcode}") from None
        outcome: Outcome = message[1]
        raised, is_spent = message[2:]
        if is_spent:
            self.kill()
        if raised is not None:
            raise _rebuild(outcome, raised)
        return outcome

    def kill(self) -> None:
        if not self.killed:
            self.killed = True
            if hasattr(os, "killpg") and self._process.pid:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.join()
        self._pipe.close()
        self._logs.join(1)

    def _receive(self) -> Any:
        while not self._pipe.poll(0.25):
            if not self._process.is_alive():  # A process that it forked may still hold the pipe open.
                raise EOFError
        return self._pipe.recv()


def _rebuild(outcome: Outcome, pickled: bytes) -> BaseException:
    try:
        error: BaseException = pickle.loads(pickled)
        error.__dict__["jobqueue_outcome"] = outcome
    except Exception:
        described = outcome.error or {"type": "Reschedule", "message": ""}
        error = type(described["type"], (Exception,), {"jobqueue_outcome": outcome})(described["message"])
    return error


class Children:
    """Called from the threads that wait on the children."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._uses_uvloop = type(loop).__module__.startswith("uvloop")
        self._idle: list[Child] = []
        self._lock = threading.Lock()
        self._closed = False

    def take(self) -> Child:
        with self._lock:
            while self._idle:
                if (child := self._idle.pop()).alive:
                    return child
                child.close()
            return Child(self._uses_uvloop)

    def give_back(self, child: Child) -> None:
        with self._lock:
            if child.alive and not self._closed:
                self._idle.append(child)
                return
        child.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()
