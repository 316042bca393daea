"""Sending update statements. A worker's small claims and outcomes share one round trip and one majority wait."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from pymongo import UpdateMany
from pymongo.asynchronous.collection import AsyncCollection
from pymongo.errors import BulkWriteError

from jobqueue.model.document import Doc
from jobqueue.runtime.tasks import spawn, together
from jobqueue.store import failures

Refusals: TypeAlias = dict[int, Mapping[str, Any]]  # By the statement's index.

_SMALL = 16  # With more jobs than this, running side by side on the server gains more than sharing does.


@dataclass(slots=True)
class _Part:
    requests: list[UpdateMany]
    jobs: int
    reply: "asyncio.Future[tuple[bool, Refusals]]"


class Bulk:
    def __init__(
        self, call: Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]], jobs: AsyncCollection[Doc]
    ) -> None:
        self._call = call
        self._jobs = jobs
        self._parts: list[_Part] = []  # Those of this turn of the loop. None waits for a write in flight.
        self._sending: set[asyncio.Task[None]] = set()

    async def send(
        self, requests: list[UpdateMany], jobs: int, *, ordered: bool = False, may_share: bool = False
    ) -> tuple[bool, Refusals]:
        """Returns whether all of the `jobs` are known to have matched, and the refusals."""
        if may_share and jobs <= _SMALL:
            if not self._parts:
                asyncio.get_running_loop().call_soon(self._dispatch)
            self._parts.append(part := _Part(requests, jobs, asyncio.get_running_loop().create_future()))
            return await part.reply
        try:
            result = await self._call(lambda: self._jobs.bulk_write(requests, ordered=ordered))
        except BulkWriteError as error:
            return False, {each["index"]: each for each in failures.write_errors(error)}
        return result.matched_count == jobs, {}

    def _dispatch(self) -> None:
        parts, self._parts = self._parts, []
        self._sending.add(task := spawn(self._send_parts(parts)))
        task.add_done_callback(self._sending.discard)

    async def _send_parts(self, parts: list[_Part]) -> None:
        requests = [request for part in parts for request in part.requests]
        try:
            matched, refusals = await self.send(requests, sum(part.jobs for part in parts))
        except Exception as error:
            if len(parts) > 1 and failures.may_be_one_items_fault(error):
                await together(*(self._send_parts([part]) for part in parts))
                return
            for part in parts:
                if not part.reply.done():
                    part.reply.set_exception(error)
            return
        start = 0
        for part in parts:
            end = start + len(part.requests)
            if not part.reply.done():
                part.reply.set_result(
                    (matched, {at - start: each for at, each in refusals.items() if start <= at < end})
                )
            start = end
