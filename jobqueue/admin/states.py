"""The state in which a job was seen, and reading it for many jobs without their payloads."""

from collections.abc import AsyncIterator, Mapping
from typing import Any, NamedTuple, Self

from jobqueue import Job, Queue
from jobqueue.model.document import Doc
from jobqueue.model.filters import validate_filter
from jobqueue.store import queries


class Seen(NamedTuple):
    """`starts` tells a job that has run and failed again from one that has stood still."""

    id: str
    status: str
    starts: int

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(job.id, job.status.value, job.process_count)


async def read_states(
    queue: Queue, filter: Mapping[str, Any], ids: list[str] | None = None
) -> AsyncIterator[list[Seen]]:
    """The jobs that pass a filter, oldest first and a page at a time. `ids` narrows it to at most a page."""
    wanted = validate_filter(filter) | ({} if ids is None else {"ids": ids})
    yield [_seen(doc) for doc in reversed(queue._backend.hub.memory.find(wanted))]
    async for docs in queries.outlines(await queue._backend.store(), wanted):
        yield [_seen(doc) for doc in docs]


async def states_by_id(queue: Queue, filter: Mapping[str, Any], ids: list[str]) -> dict[str, Seen]:
    return {seen.id: seen async for page in read_states(queue, filter, ids) for seen in page}


def _seen(doc: Doc) -> Seen:
    starts = doc.get("process_count")  # A damaged job may hold anything.
    return Seen(str(doc["_id"]), str(doc.get("status")), starts if isinstance(starts, int) else 0)
