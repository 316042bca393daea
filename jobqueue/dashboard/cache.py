"""Reads that all viewers share, repeated the less often the more they cost."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from jobqueue import JobQueueError
from jobqueue.runtime.clock import monotonic

T = TypeVar("T")

_PATIENCE = 0.6  # How long a page waits for a read before it goes out without it.
_REST_PER_COST = 40  # A read keeps the database busy for at most a fortieth of the time.
_LONGEST_REST = 120.0
_ENTRIES = 64


@dataclass(frozen=True)
class Reading(Generic[T]):
    """With neither `value` nor `error`, the first read is still running."""

    value: T | None = None
    error: JobQueueError | None = None
    taken: float = 0.0

    @property
    def age(self) -> float:
        return monotonic() - self.taken


class _Entry:
    def __init__(self) -> None:
        self.reading: Reading[Any] = Reading()
        self.cost = 0.0
        self.next_read = 0.0
        self.task: asyncio.Task[None] | None = None

    async def refresh(self, read: Callable[[], Awaitable[Any]], least_rest: float) -> None:
        started = monotonic()
        try:
            self.reading = Reading(await read(), taken=started)
        except JobQueueError as error:
            self.reading = replace(self.reading, error=error)
        cost = monotonic() - started
        # The lesser of two costs, so that one slow read (a new connection, an election) does not freeze a figure.
        # A first read counts for half, as it may have had to connect.
        rest = min(max(min(cost, self.cost or cost / 2) * _REST_PER_COST, least_rest), _LONGEST_REST)
        self.cost, self.next_read = cost, monotonic() + rest


class Cache:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def get(
        self, key: Hashable, read: Callable[[], Awaitable[T]], patience: float = _PATIENCE, rest: float = 1
    ) -> Reading[T]:
        """The newest reading to be had within `patience`. A slower read carries on, for the next request."""
        entry = self._entries[key] = self._entries.pop(key, _Entry())
        if len(self._entries) > _ENTRIES:
            del self._entries[next(iter(self._entries))]  # The least recently used.
        if entry.task is None or entry.task.done():
            if monotonic() < entry.next_read:
                return entry.reading
            entry.task = asyncio.create_task(entry.refresh(read, rest))
            self._tasks.add(entry.task)
            entry.task.add_done_callback(self._tasks.discard)
        for done in (await asyncio.wait([entry.task], timeout=patience))[0]:
            done.result()
        return entry.reading

    def clear(self) -> None:
        self._entries.clear()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
