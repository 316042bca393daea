"""One attempt at one job: run its handler, stop it when need be, and say how it ended."""

import asyncio
import contextlib
import functools
import inspect
import math
import sys
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from jobqueue.model import outcomes
from jobqueue.model.attempts import EXITED, has_retries
from jobqueue.model.document import HOOK, Doc, option
from jobqueue.model.durations import describe
from jobqueue.model.errors import JobStopped, JobTimeout
from jobqueue.model.job import Job, Link, SyncJob, running_job
from jobqueue.model.outcomes import Outcome
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import call_in, spawn
from jobqueue.store.ranges.board import Lease
from jobqueue.store.store import Store
from jobqueue.telemetry import tracing
from jobqueue.worker.children import Child, Children, pack_code
from jobqueue.worker.hooks import ask_should_retry, log_fault
from jobqueue.worker.invoke import follows_from, invoke, raising_timeout
from jobqueue.worker.reporter import Reporter
from jobqueue.worker.routes import Around, Route
from jobqueue.worker.subtasks import IsRunning, Owner, is_pending, kill, owner
from jobqueue.worker.threads import Call, Threads

T = TypeVar("T")

INTERRUPT_AFTER = 2.0
ABANDON_AFTER = 5.0
CHILD_START_LIMIT = 120.0


@dataclass(slots=True)
class Workshop:
    """What all of a worker's attempts share."""

    store: Store
    loop: asyncio.AbstractEventLoop
    threads: Threads
    children: Children
    arounds: list[Around]
    on_end: Callable[["Attempt", Outcome, BaseException | None], None]
    is_closing: Callable[[], bool]
    traced: bool = False


async def _loop_was_exited() -> bool:
    """In a task of its own, this sees the exception on account of which the loop is being closed."""
    return isinstance(sys.exception(), SystemExit)


class Attempt(Link, Owner):
    __slots__ = (
        *("_awaiting_child", "_call", "_child", "_in_handler", "_inner", "_reporter", "_shop", "_stop", "_timer"),
        *("began", "deadline", "doc", "ended", "is_hook", "lease", "left_running", "renewed", "route", "task", "token"),
    )

    def __init__(self, shop: Workshop, doc: Doc, route: Route, began: float, lease: Lease | None) -> None:
        self._shop = shop
        self.doc = doc
        self.token: str = doc["token"]
        self.lease = lease  # Where the job was claimed as part of a range.
        self.is_hook = doc["gate"] == HOOK
        self.route = Route(route.on_cancel) if self.is_hook and route.on_cancel else route
        self.began = self.renewed = began
        self.deadline: float = began + (option(doc, "timeout") or math.inf)
        self.ended = self._in_handler = False
        self._awaiting_child = self.route.executor == "process"
        self.task: asyncio.Task[None] | None = None
        self.subtasks = None
        self.left_running: Sequence[IsRunning] = ()  # What had not ended when the attempt did.
        self._stop: Exception | None = None
        self._call: Call | None = None  # The handler's thread, until it has ended.
        self._inner: asyncio.Task[Any] | None = None  # Runs the coroutine that this thread waits for.
        self._child: Child | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._reporter: Reporter | None = None

    async def run(self) -> None:
        if self._stop is not None:
            return self.end(outcomes.UNSTARTED)
        job, route, shop = Job(self.doc, self), self.route, self._shop
        running_job.set(job)
        owner.set(self)
        self._in_handler = True
        try:
            if shop.arounds or shop.traced or not route.is_async or route.executor == "process":
                value = await self._run_wrapped(job)
            else:
                value = await route.call(job)
        except BaseException as error:
            self._in_handler = False
            if self.ended:
                return
            if self.subtasks is not None:
                self.subtasks.after_failure(error)
            if self._stop is None and isinstance(error, asyncio.CancelledError) and shop.is_closing():
                self._stop = JobStopped("the event loop is closing")
            # Once it is stopped, only an `around` that has seen the timeout can choose another outcome.
            chosen = isinstance(self._stop, JobTimeout) and follows_from(error, self._stop)
            await self._fail(error if chosen or self._stop is None else self._stop)
        else:
            self._in_handler = False
            if self._stop is not None:
                if not self.ended:
                    if self.subtasks is not None:
                        self.subtasks.after_failure(self._stop)
                    await self._fail(self._stop)
            else:
                if self.is_hook:
                    value = outcomes.NO_RESULT
                elif type(value) is not Outcome:
                    value = outcomes.of_return(value, route.signature)
                if self.subtasks is None:
                    self.end(value)
                else:
                    await self._wind_down(value)
        finally:
            if not self.ended:
                self.end(Outcome("failed", error=outcomes.error_doc("JobQueueError", "the outcome could not be read")))

    def end(self, outcome: Outcome, error: BaseException | None = None) -> None:
        if not self.ended:
            self.ended = True
            if self.subtasks is not None or self._stop is not None:
                self.left_running = self._find_running()
            if not self.left_running:
                self.task = self._call = None
            if self._timer is not None:
                self._timer.cancel()
            self._shop.on_end(self, outcome, error)

    def kill(self) -> None:
        """End the tasks of an abandoned handler. Nothing can end its threads."""
        if self.subtasks is not None:
            self.subtasks.kill()
        if self._in_handler and self.task is not None:
            kill(self.task)

    def time_out(self) -> None:
        now = monotonic()
        if self._awaiting_child and now - self.began < CHILD_START_LIMIT:
            self.deadline = now + 0.05  # A child's imports are not the job's time.
        elif self._reporter is not None and self._reporter.is_held_up():
            self.deadline = now + 1
        else:
            self.stop(JobTimeout(f"the attempt ran past its timeout of {describe(option(self.doc, 'timeout'))}"))

    def stop(self, reason: Exception) -> None:
        """Tell the handler to stop, from any thread. Whatever it does next, the attempt ends for this reason."""
        if self._stop is None and not self.ended:
            self._stop = reason
            call_in(self._shop.loop, self._tell_handler)

    # What the job's own methods use.

    @property
    def stop_reason(self) -> Exception | None:
        return self._stop

    async def report(self, kind: str, *values: Any) -> None:
        await self._reports().report(kind, *values)

    async def parents(self, doc: Doc) -> list[Doc]:
        return await self._reports().parents(doc)

    def block(self, call: Coroutine[Any, Any, T]) -> T:
        loop = self._shop.loop
        if asyncio._get_running_loop() is loop:
            return call  # type: ignore[return-value]  # A `def` handler returned a coroutine, which awaits this.
        try:
            self.check_running()
            return asyncio.run_coroutine_threadsafe(call, loop).result()
        except JobStopped:
            call.close()
            raise

    def check_running(self) -> None:
        if self._stop is not None or self.ended:
            raise JobStopped(str(self._stop or "the attempt has ended"))

    def _reports(self) -> Reporter:
        if self._reporter is None:
            self._reporter = Reporter(self._shop.store, self)
        return self._reporter

    # The stages of a run.

    async def _run_wrapped(self, job: Job) -> Any:
        route, shop = self.route, self._shop
        on_loop = route.is_async and route.executor != "process"
        if not shop.arounds and not shop.traced:
            return await self._run_elsewhere([])
        async with contextlib.AsyncExitStack() as stack:
            if shop.traced:
                stack.enter_context(tracing.attempt_span(shop.store.name, self.doc, shop.store.hosts))
            plain = []
            for around in () if self.is_hook else shop.arounds:
                if not on_loop and not around.known_async:
                    plain.append(around.factory)
                elif hasattr(manager := around.factory(job), "__aenter__"):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            with raising_timeout(self):
                return await (route.call(job) if on_loop else self._run_elsewhere(plain))
        return None  # One of them swallowed an exception.

    async def _run_elsewhere(self, arounds: list[Callable[[Any], Any]]) -> Any:
        self.check_running()
        executor = self.route.executor
        if executor == "process":
            work = functools.partial(self._run_in_child, pack_code(self.route, arounds))
        else:
            work = functools.partial(
                invoke, self.route, arounds, SyncJob(self.doc, self), self._finish, self._shop.loop
            )
        call = self._call = self._shop.threads.start(work, None if isinstance(executor, str) else executor)
        try:
            value = await call.result()
        finally:
            if not call.is_running():
                self._call = None
        if value is not None and inspect.iscoroutine(value):
            value = await value
        self.check_running()
        return value

    def _finish(self, work: Coroutine[Any, Any, T]) -> T:
        """In the handler's thread: have the loop run a coroutine."""

        async def run() -> T:
            self._inner = asyncio.current_task()
            with contextlib.closing(work):
                self.check_running()
                return await work

        return asyncio.run_coroutine_threadsafe(run(), self._shop.loop).result()

    def _run_in_child(self, code: bytes) -> Outcome:
        children = self._shop.children
        child = self._child = children.take()
        try:
            self.check_running()
            return child.run(code, self.doc, self._on_child_start, self._answer_child)
        finally:
            self._child = None
            if self._stop is not None:
                child.kill()
            children.give_back(child)

    def _on_child_start(self) -> None:
        self.deadline = monotonic() + (option(self.doc, "timeout") or math.inf)
        self._awaiting_child = False

    def _answer_child(self, request: str, *values: Any) -> Any:
        return self.block(self._reports().write(*values) if request == "report" else self.parents(*values))

    async def _fail(self, error: BaseException) -> None:
        if error is self._stop and not isinstance(error, JobTimeout):
            exited = self._shop.is_closing() and await spawn(_loop_was_exited())
            return await self._wind_down(EXITED if exited else outcomes.RETURNED)
        if self.is_hook:
            log_fault("on_cancel", self.doc, error)
        outcome = error.__dict__.get("jobqueue_outcome") or getattr(type(error), "jobqueue_outcome", None)
        outcome = outcome or outcomes.of_exception(error, self.route.signature)
        outcome = outcomes.timed(outcome, self._shop.store.clock.now())
        if outcome.kind == "failed" and self.route.should_retry and has_retries(self.doc) and not self.is_hook:
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self._shop.loop.call_later(ABANDON_AFTER, self.end, outcome, error)  # In case it hangs.
            outcome = await ask_should_retry(
                self.route.should_retry, self.doc, self, self._shop.threads, outcome, error
            )
        await self._wind_down(outcome, error)

    async def _wind_down(self, outcome: Outcome, error: BaseException | None = None) -> None:
        try:
            if self.subtasks is not None:
                await self.subtasks.wind_down()
        finally:
            self.end(outcome, error)

    def _find_running(self) -> list[IsRunning]:
        found = []
        if self.subtasks is not None:
            found += self.subtasks.left_running()
            self.subtasks.closed = True
        if self._call is not None and self._call.is_running():
            found.append(self._call.is_running)
        elif self._in_handler and self.task is not None and self.task is not asyncio.current_task():
            found.append(is_pending(self.task))
        return found

    # The stages of a stop.

    def _tell_handler(self) -> None:
        if self.ended:
            return
        if (child := self._child) is not None:
            child.kill()
        if self.subtasks is not None and self._in_handler:
            self.subtasks.note_awaited()
        if self._inner is not None:
            self._inner.cancel()
        if self._call is not None:
            self._call.withdraw()
        elif self._in_handler and self.task is not None and self.task is not asyncio.current_task():
            self.task.cancel()
        self._timer = self._shop.loop.call_later(INTERRUPT_AFTER, self._interrupt)

    def _interrupt(self) -> None:
        if self._call is not None and self.route.executor != "process":
            self._call.interrupt()
        self._timer = self._shop.loop.call_later(ABANDON_AFTER - INTERRUPT_AFTER, self._abandon)

    def _abandon(self) -> None:
        if self.task is not None:
            self.task.cancel()
        # Its task can now leave each `around` and ask `should_retry`, and gets a moment for that.
        self._timer = self._shop.loop.call_later(0.5 if self._call else 0.05, self._end_as_stopped)

    def _end_as_stopped(self) -> None:
        if isinstance(self._stop, JobTimeout):
            self.end(outcomes.of_exception(self._stop), self._stop)
        else:
            self.end(outcomes.RETURNED)
