"""One attempt at one job: run its handler, stop it when need be, and say how it ended."""

import asyncio
import contextlib
import functools
import inspect
import logging
import math
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from jobqueue.model import outcomes
from jobqueue.model.attempts import has_retries
from jobqueue.model.document import HOOK, Doc, option
from jobqueue.model.durations import describe
from jobqueue.model.errors import JobStopped, JobTimeout
from jobqueue.model.job import Job, Link, SyncJob, running_job
from jobqueue.model.outcomes import Outcome
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import call_in
from jobqueue.store.ranges.board import Lease
from jobqueue.store.store import Store
from jobqueue.telemetry import tracing
from jobqueue.worker.children import Child, Children, pack_code
from jobqueue.worker.hooks import ask_should_retry, log_fault
from jobqueue.worker.invoke import invoke
from jobqueue.worker.reporter import Reporter
from jobqueue.worker.routes import Around, Route
from jobqueue.worker.threads import Call, Threads

T = TypeVar("T")

log = logging.getLogger("jobqueue")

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


class Attempt(Link):
    __slots__ = (
        *("_awaiting_child", "_call", "_child", "_in_handler", "_reporter", "_shop", "_stop", "_timer"),
        *("began", "deadline", "doc", "ended", "is_hook", "lease", "renewed", "route", "task", "token"),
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
        self._stop: Exception | None = None
        self._call: Call | None = None
        self._child: Child | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._reporter: Reporter | None = None

    async def run(self) -> None:
        if self._stop is not None:
            return self.end(outcomes.UNSTARTED)
        job, route, shop = Job(self.doc, self), self.route, self._shop
        running_job.set(job)
        self._in_handler = True
        try:
            if shop.arounds or shop.traced or not route.is_async or route.executor == "process":
                value = await self._run_wrapped(job)
            else:
                value = await route.call(job)
        except BaseException as error:
            self._in_handler = False
            if self._stop is None and isinstance(error, asyncio.CancelledError) and shop.is_closing():
                self._stop = JobStopped("the event loop is closing")
            await self._fail(error if self._stop is None else self._stop)
        else:
            self._in_handler = False
            if self._stop is not None:
                await self._fail(self._stop)
            elif self.is_hook:
                self.end(outcomes.NO_RESULT)
            else:
                self.end(value if type(value) is Outcome else outcomes.of_return(value, route.signature))
        finally:
            if not self.ended:
                self.end(Outcome("failed", error=outcomes.error_doc("JobQueueError", "the outcome could not be read")))

    def end(self, outcome: Outcome, error: BaseException | None = None) -> None:
        if not self.ended:
            self.ended = True
            self.task = self._call = None
            if self._timer is not None:
                self._timer.cancel()
            self._shop.on_end(self, outcome, error)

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
    def stopped(self) -> bool:
        return self._stop is not None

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
                stack.enter_context(tracing.attempt_span(shop.store.name, self.doc))
            plain = []
            for around in () if self.is_hook else shop.arounds:
                if not on_loop and not around.known_async:
                    plain.append(around.factory)
                elif hasattr(manager := around.factory(job), "__aenter__"):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            return await (route.call(job) if on_loop else self._run_elsewhere(plain))
        return None  # One of them swallowed an exception.

    async def _run_elsewhere(self, arounds: list[Callable[[Any], Any]]) -> Any:
        self.check_running()
        executor = self.route.executor
        if executor == "process":
            work = functools.partial(self._run_in_child, pack_code(self.route, arounds))
        else:
            work = functools.partial(invoke, self.route, arounds, SyncJob(self.doc, self), self._shop.loop)
        self._call = self._shop.threads.start(work, None if isinstance(executor, str) else executor)
        try:
            value = await self._call.result()
        finally:
            self._call = None
        if value is not None and inspect.iscoroutine(value):
            value = await value
        self.check_running()
        return value

    def _run_in_child(self, code: bytes) -> Outcome:
        children = self._shop.children
        child = self._child = children.take()
        try:
            self.check_running()
            return child.run(code, self.doc, self._on_child_start, self._answer_child)
        finally:
            self._child = None
            if self.stopped:
                child.kill()
            children.give_back(child)

    def _on_child_start(self) -> None:
        self.deadline = monotonic() + (option(self.doc, "timeout") or math.inf)
        self._awaiting_child = False

    def _answer_child(self, request: str, *values: Any) -> Any:
        return self.block(self._reports().write(*values) if request == "report" else self.parents(*values))

    async def _fail(self, error: BaseException) -> None:
        if error is self._stop and not isinstance(error, JobTimeout):
            return self.end(outcomes.RETURNED)
        if self.is_hook:
            log_fault("on_cancel", self.doc, error)
            return self.end(outcomes.NO_RESULT)  # It has run. Running it until it succeeds could be for ever.
        outcome = error.__dict__.get("jobqueue_outcome") or getattr(type(error), "jobqueue_outcome", None)
        outcome = outcomes.timed(outcome or outcomes.of_exception(error), self._shop.store.clock.now())
        if outcome.kind == "failed" and self.route.should_retry and has_retries(self.doc):
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self._shop.loop.call_later(ABANDON_AFTER, self.end, outcome, error)  # In case it hangs.
            outcome = await ask_should_retry(
                self.route.should_retry, self.doc, self, self._shop.threads, outcome, error
            )
        self.end(outcome, error)

    # The stages of a stop.

    def _tell_handler(self) -> None:
        if self.ended:
            return
        if (child := self._child) is not None:
            child.kill()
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
        log.error("the handler of job %s (%s) did not stop, and is abandoned", self.doc["_id"], self.doc.get("name"))
        if self.task is not None:
            self.task.cancel()
        if self._call is not None:
            # Its task can now leave each `around` and ask `should_retry`, and gets a moment for that.
            self._timer = self._shop.loop.call_later(0.5, self._end_as_stopped)
        else:
            self._end_as_stopped()

    def _end_as_stopped(self) -> None:
        if not isinstance(self._stop, JobTimeout):
            self.end(outcomes.RETURNED)
        else:
            self.end(outcomes.NO_RESULT if self.is_hook else outcomes.of_exception(self._stop), self._stop)
