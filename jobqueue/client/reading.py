"""Reading jobs: those in memory and those stored, as `Job`s that can say why they wait."""

import asyncio
import functools
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from jobqueue.client.targets import id_of
from jobqueue.model.damage import as_shown
from jobqueue.model.document import GONE, KEY, LINE, READY, TIME, Doc
from jobqueue.model.errors import JobNotFound, WaitTimeout
from jobqueue.model.job import Job, Link
from jobqueue.model.options import one_of
from jobqueue.model.settings import Settings, blocked_by
from jobqueue.runtime.background import blocking_calls
from jobqueue.runtime.tasks import spawn, together
from jobqueue.store import counts, queries, registry
from jobqueue.store.backend import Backend
from jobqueue.store.lingering import lingering
from jobqueue.store.settings import read_settings
from jobqueue.store.waiters import outcome_of, wait_in_memory

T = TypeVar("T")

_FIRST_READ = 2.0
_countable = one_of(*counts.COUNTABLE)


class Reader(Link):
    __slots__ = ("backend", "has_task", "job_type")

    def __init__(self, backend: Backend, job_type: type[Job], has_task: Callable[[str | None], bool]) -> None:
        self.has_task = has_task
        self.backend = backend
        self.job_type = job_type

    async def parents(self, doc: Doc) -> list[Doc]:
        return await spawn(queries.parents_of(await self.backend.store(), doc)) if "parents" in doc else []

    def block(self, call: Coroutine[Any, Any, T]) -> T:
        return blocking_calls.block(call, self.backend.call_timeout)

    async def jobs(self, docs: list[Doc]) -> list[Job]:
        jobs = [self._job(doc) for doc in docs]
        if queued := [job for job in jobs if job._doc["gate"] in (READY, TIME, KEY, LINE) and job.persistent]:
            await self._explain(queued)
        for job in jobs:
            if not job.persistent:
                job._blocked_by = blocked_by(job._doc, Settings(self.backend.hub.paused), None)
        return jobs

    async def get(self, job_id: str) -> Job | None:
        doc = self.backend.hub.memory.get(job_id)
        docs = [doc] if doc else await queries.get(await self.backend.store(), job_id)
        return next(iter(await self.jobs([doc for doc in docs if doc.get("status") != GONE])), None)

    async def page(self, wanted: Doc, limit: int, after: Job | str | None) -> list[Job]:
        """Memory-only jobs come first, as they do when jobs are run."""
        backend = self.backend
        last = None if after is None else await self._place_of(after)
        docs = []
        if last is None or isinstance(last, int):
            docs = [doc for doc in backend.hub.memory.find(wanted) if last is None or doc["seq"] < last][:limit]
            last = None
        if len(docs) < limit:
            docs += await queries.page(await backend.store(), wanted, limit - len(docs), last)
        return await self.jobs(docs)

    async def count(self, wanted: Doc, most: int | None) -> int:
        stored = await counts.count(await self.backend.store(), wanted, most)
        total = stored + len(self.backend.hub.memory.find(wanted))
        return min(total, most or total)

    async def count_by(self, field: str, wanted: Doc) -> dict[str | None, int]:
        _countable(field, "field")
        store = await self.backend.store()
        if field == "status" and not wanted:
            tally = +await counts.summary(store)
        else:
            tally = await counts.count_by(store, field, wanted)
        in_memory = self.backend.hub.memory.find(wanted)
        tally += Counter(doc.get("error", {}).get("type") if field == "error" else doc.get(field) for doc in in_memory)
        if field == "error":
            del tally[None]
        return dict(tally.most_common())

    async def wait(self, job_id: str, timeout: float | None) -> Job:
        hub, began = self.backend.hub, asyncio.get_running_loop().time()
        try:
            # Even the shortest timeout leaves time to see a job that has finished already.
            async with asyncio.timeout(None if timeout is None else max(timeout, _FIRST_READ)) as limit:
                if job_id in hub.memory:
                    doc = hub.memory.get(job_id)
                    wait: Callable[[str], Awaitable[Doc]] = functools.partial(wait_in_memory, hub)
                else:
                    connection = await self.backend.connect()
                    doc = next(iter(await connection.store.by_ids([job_id], None)), None)
                    wait = connection.waiters.wait
                limit.reschedule(None if timeout is None else began + timeout)
                return self._job(outcome_of(job_id, doc) or await wait(job_id))
        except TimeoutError:
            raise WaitTimeout(f"the job {job_id} did not finish within {timeout:g} s") from None

    async def _explain(self, queued: list[Job]) -> None:
        store = await self.backend.store()
        now = store.clock.now()
        due = [job for job in queued if job._doc["gate"] != TIME or job._doc["due"] <= now]
        settings = workers = None
        if any(job._doc["gate"] in (READY, TIME) for job in due):
            settings, workers = await together(read_settings(store), registry.workers(store))
        in_the_way = await lingering(store, [job._doc for job in due], settings)
        for job in due:
            job._blocked_by = blocked_by(job._doc, settings, workers, now, in_the_way)

    def _job(self, doc: Doc) -> Job:
        in_memory = type(doc.get("rev")) is int
        return self.job_type(doc if in_memory else as_shown(doc, time.time()), self)

    async def _place_of(self, after: Job | str) -> Any:
        if isinstance(after, Job) and after._options is None and "seq" in after._doc:
            return after._doc["seq"]
        job_id = id_of(after)
        doc = self.backend.hub.memory.get(job_id)
        docs = [doc] if doc else await (await self.backend.store()).by_ids([job_id], {"seq": 1})
        if not docs or "seq" not in docs[0]:
            raise JobNotFound(f"after names the job {job_id}, which is not in this queue")
        return docs[0]["seq"]
