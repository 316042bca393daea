"""Verbs that run on after their request has been answered, and what pages say about them."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from jobqueue import JobQueueError, Queue
from jobqueue.admin.change import Change
from jobqueue.dashboard.verbs import Verb
from jobqueue.model.wording import counted
from jobqueue.runtime.clock import monotonic

log = logging.getLogger("jobqueue.dashboard")

_PATIENCE = 1.0
_SHOWN_FOR, _ERROR_SHOWN_FOR = 20, 300


@dataclass(frozen=True)
class Notice:
    """`tone` is its class in the page."""

    text: str
    tone: str


@dataclass
class Operation:
    verb: Verb
    change: Change
    error: JobQueueError | None = None
    ended: float | None = None

    @property
    def is_news(self) -> bool:
        return self.ended is None or monotonic() - self.ended < (_ERROR_SHOWN_FOR if self.error else _SHOWN_FOR)

    @property
    def notice(self) -> Notice:
        count, spread, remark = self.change.changed, self.change.options.get("spread"), self.change.remark
        if self.error:
            return Notice(f"{self.verb.label} stopped after {counted(count)}: {self.error}", "stuck")
        if self.ended is None:
            return Notice(f"{self.verb.doing} jobs: {count:,} so far", "working")
        done = f"{self.verb.done}: {counted(count)}" + (f", spread over {spread}" if spread and count else "")
        return Notice(f"{done}. {remark}", "slow") if remark else Notice(done, "fine")


class Operations:
    def __init__(self, queue: Queue, on_change: Callable[[], None]) -> None:
        self._queue = queue
        self._on_change = on_change
        self._tasks: dict[asyncio.Task[None], Operation] = {}
        self._warnings: dict[str, float] = {}

    def news(self) -> list[Notice]:
        self._tasks = {task: each for task, each in self._tasks.items() if each.is_news}
        self._warnings = {text: since for text, since in self._warnings.items() if monotonic() - since < _SHOWN_FOR}
        return [*(each.notice for each in self._tasks.values()), *(Notice(text, "slow") for text in self._warnings)]

    def warn(self, text: str) -> None:
        if text:
            self._warnings[text] = monotonic()

    async def start(self, verb: Verb, change: Change) -> None:
        """Returns when it is done, or after a second. An error within that time is raised here."""
        self.news()
        operation = Operation(verb, change)
        task = asyncio.create_task(self._run(operation))
        self._tasks[task] = operation
        for done in (await asyncio.wait([task], timeout=_PATIENCE))[0]:
            done.result()
            if operation.error and not change.changed:
                self._tasks.pop(task, None)
                raise operation.error

    async def _run(self, operation: Operation) -> None:
        try:
            await operation.change.run(self._queue)
        except JobQueueError as error:
            operation.error = error
        except asyncio.CancelledError:
            operation.error = JobQueueError("the dashboard was shut down")
            raise
        finally:
            operation.ended = monotonic()
            self._on_change()
            level = logging.WARNING if operation.error else logging.INFO
            log.log(level, "queue %r: %s", self._queue.name, operation.notice.text)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
