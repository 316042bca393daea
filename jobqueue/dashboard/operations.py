"""Verbs that run on after their request has been answered, and what pages say about them."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jobqueue import JobQueueError, Queue
from jobqueue.dashboard.verbs import Verb
from jobqueue.model.wording import counted
from jobqueue.runtime.clock import monotonic

log = logging.getLogger("jobqueue.dashboard")

_PATIENCE = 1.0
_SHOWN_FOR, _ERROR_SHOWN_FOR = 20, 300


@dataclass
class Operation:
    verb: Verb
    spread: str | None
    count: int = 0
    error: JobQueueError | None = None
    ended: float | None = None

    @property
    def is_news(self) -> bool:
        return self.ended is None or monotonic() - self.ended < (_ERROR_SHOWN_FOR if self.error else _SHOWN_FOR)

    def __str__(self) -> str:
        jobs = counted(self.count, "job")
        if self.error:
            return f"{self.verb.label} stopped after {jobs}: {self.error}"
        if self.ended is None:
            return f"{self.verb.doing} jobs: {self.count:,} so far"
        return f"{self.verb.done}: {jobs}" + (f", spread over {self.spread}" if self.spread and self.count else "")


class Operations:
    def __init__(self, queue: Queue, on_change: Callable[[], None]) -> None:
        self._queue = queue
        self._on_change = on_change
        self._tasks: dict[asyncio.Task[None], Operation] = {}

    def news(self) -> list[Operation]:
        self._tasks = {task: each for task, each in self._tasks.items() if each.is_news}
        return list(self._tasks.values())

    async def start(self, verb: Verb, target: Any, options: dict[str, str]) -> None:
        """Returns when it is done, or after a second. An error within that time is raised here."""
        self.news()
        operation = Operation(verb, options.get("spread"))
        task = asyncio.create_task(self._run(operation, target, options))
        self._tasks[task] = operation
        for done in (await asyncio.wait([task], timeout=_PATIENCE))[0]:
            done.result()
            if operation.error and not operation.count:
                self._tasks.pop(task, None)
                raise operation.error

    async def _run(self, operation: Operation, target: Any, options: dict[str, str]) -> None:
        def progress(count: int) -> None:
            operation.count = count

        try:
            progress(await getattr(self._queue, operation.verb.method)(target, on_progress=progress, **options))
        except JobQueueError as error:
            operation.error = error
        except asyncio.CancelledError:
            operation.error = JobQueueError("the dashboard was shut down")
            raise
        finally:
            operation.ended = monotonic()
            self._on_change()
            log.log(logging.WARNING if operation.error else logging.INFO, "queue %r: %s", self._queue.name, operation)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
