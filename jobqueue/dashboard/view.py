"""What the pages read of one queue, through its cache."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from jobqueue import Activity, Limit, Queue, Schedule
from jobqueue.dashboard.cache import Cache, Reading
from jobqueue.dashboard.charts import Span
from jobqueue.dashboard.diagnosis import Vitals
from jobqueue.dashboard.filters import FAILURES, Filter
from jobqueue.dashboard.jobs import Detail, Row, read_detail, row_of
from jobqueue.dashboard.operations import Operations
from jobqueue.dashboard.questions import Questions

PAGE = 50
COUNT_BOUND = 100_000
_ERRORS_SHOWN = 8


@dataclass(frozen=True)
class ErrorGroup:
    """`message` is that of a recent job."""

    type: str
    count: int
    message: str


@dataclass(frozen=True)
class Failures:
    groups: list[ErrorGroup]
    total: int
    more_types: int


class View:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.name = queue.name
        self.cache = Cache()
        self.operations = Operations(queue, self.cache.clear)
        self.questions = Questions(queue)

    async def summary(self) -> Reading[dict[str, int]]:
        return await self.cache.get("summary", self.queue.summary)

    async def vitals(self) -> Reading[Vitals]:
        async def read() -> Vitals:
            q = self.queue
            lanes, workers, paused, limits, holders = await asyncio.gather(
                q.lanes(), q.workers(), q.paused(), q.limits(), q.held_groups(3)
            )
            by_name: dict[str | None, Limit] = {limit.name: limit for limit in limits}
            return Vitals(sorted(lanes, key=lambda lane: lane.date_due), workers, paused, by_name, holders)

        return await self.cache.get("vitals", read)

    async def activity(self, span: Span) -> Reading[list[Activity]]:
        return await self.cache.get(span, lambda: self.queue.activity(span.seconds, span.step))

    async def schedules(self) -> Reading[list[Schedule]]:
        return await self.cache.get("schedules", self.queue.schedules)

    async def rows(self, chosen: Filter, now: datetime, after: str | None = None) -> Reading[list[Row]]:
        """A page, and one row more if another page follows."""

        async def read() -> list[Row]:
            return [row_of(job) for job in await self.queue.find_jobs(PAGE + 1, after, **chosen.arguments(now))]

        return await self.cache.get(("rows", chosen, after), read)

    async def count(self, chosen: Filter, now: datetime) -> Reading[int]:
        """Exact for a filter of statuses alone, else it stops just past `COUNT_BOUND`."""
        if chosen.narrows:
            return await self.cache.get(
                ("count", chosen), lambda: self.queue.count_jobs(at_most=COUNT_BOUND + 1, **chosen.arguments(now))
            )
        summary = await self.summary()
        counts = summary.value
        total = None if counts is None else sum(counts.get(status, 0) for status in chosen.statuses or ["total"])
        return Reading(total, summary.error, summary.taken)

    async def failures(self, chosen: Filter, now: datetime) -> Reading[Failures]:
        """The filter's failed and terminated jobs, by the type of their error."""
        statuses = [status for status in chosen.statuses or FAILURES if status in FAILURES]
        if not statuses:
            return Reading(Failures([], 0, 0))
        failed = chosen.with_statuses(statuses)

        async def group(kind: str, count: int) -> ErrorGroup:
            # The error filter matches any part of a type or message, so the newest may be of another type.
            recent = await self.queue.find_jobs(3, **{**failed.arguments(now), "error_type": kind})
            messages = (job.error.message for job in recent if job.error and job.error.type == kind)
            return ErrorGroup(kind, count, next(messages, ""))

        async def read() -> Failures:
            counts = await self.queue.count_by("error", **failed.arguments(now))
            largest = [(kind, count) for kind, count in counts.items() if kind][:_ERRORS_SHOWN]
            groups = await asyncio.gather(*(group(*each) for each in largest))
            return Failures(groups, sum(counts.values()), len(counts) - len(groups))

        return await self.cache.get(("failures", failed), read)

    async def detail(self, job_id: str) -> Reading[Detail]:
        return await self.cache.get(("job", job_id), lambda: read_detail(self.queue, job_id))

    async def close(self) -> None:
        await self.operations.close()
        await self.cache.close()
        await self.queue.close()
