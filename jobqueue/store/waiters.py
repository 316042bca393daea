"""`wait_job`: all of a loop's waiters share one stream and one query."""

import asyncio
import math
from collections.abc import Callable

from jobqueue.model.document import FINISHED, GONE, UNFINISHED, Doc, option
from jobqueue.model.errors import JobNotFound, JobQueueError
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.loop import Loop
from jobqueue.store.feed import Feed, finish_feed
from jobqueue.store.hub import Hub
from jobqueue.store.store import Store

_LINGER = 5.0  # Keeps the stream open between one wait and the next.


def outcome_of(job_id: str, doc: Doc | None) -> Doc | None:
    """The job if it has finished, None while it has not."""
    if doc is None or (doc["status"] == GONE and ("removed" in doc or option(doc, "retention"))):
        raise JobNotFound(f"there is no job with the id {job_id!r}")
    return None if doc["status"] in UNFINISHED else doc


async def wait_in_memory(hub: Hub, job_id: str) -> Doc:
    changed = asyncio.Event()
    latest: Doc | None

    def on_jobs(docs: list[Doc]) -> None:
        nonlocal latest
        if len(docs) == 1 and docs[0]["_id"] == job_id:
            latest = docs[0]
            changed.set()

    def on_meta(_: str) -> None:
        nonlocal latest
        latest = hub.memory.get(job_id)
        changed.set()

    subscriptions = [hub.subscribe("jobs", on_jobs), hub.subscribe("meta", on_meta)]
    try:
        latest = hub.memory.get(job_id)
        while (doc := outcome_of(job_id, latest)) is None:
            changed.clear()
            await changed.wait()
        return doc
    finally:
        for unsubscribe in subscriptions:
            unsubscribe()


class Waiters:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: dict[str, set[asyncio.Future[Doc]]] = {}
        self._to_check: set[str] = set()
        self._checked_all = self._last_wanted = 0.0
        self._feed: Feed | None = None
        self._loop = Loop("waiting for jobs", self._step)
        self._subscriptions: list[Callable[[], None]] = []
        self._started = False

    async def wait(self, job_id: str) -> Doc:
        """Outlasts any outage."""
        if not self._started:
            self._started = True
            self._loop.start()
        future: asyncio.Future[Doc] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(job_id, set()).add(future)
        self._check(job_id)
        try:
            return await future
        finally:
            self._waiting[job_id].discard(future)
            if not self._waiting[job_id]:
                del self._waiting[job_id]
            self._last_wanted = monotonic()

    async def close(self) -> None:
        await self._loop.stop()
        await self._stop_listening()
        for futures in self._waiting.values():
            for future in futures:
                if not future.done():
                    future.set_exception(JobQueueError("the queue was closed during wait_job"))

    def _check(self, job_id: str) -> None:
        if job_id in self._waiting:
            self._to_check.add(job_id)
            self._loop.wake()

    def _check_all(self, _: object = None) -> None:
        self._checked_all = 0
        self._loop.wake()

    def _on_jobs(self, docs: list[Doc]) -> None:
        for doc in docs if self._waiting else ():
            if doc.get("status") not in UNFINISHED:
                self._check(doc["_id"])

    async def _step(self) -> float:
        now = monotonic()
        if not self._waiting:
            if now - self._last_wanted < _LINGER:
                return _LINGER
            await self._stop_listening()
            return math.inf
        if self._feed is None:
            hub = self._store.hub
            self._subscriptions = [hub.subscribe("jobs", self._on_jobs), hub.subscribe("meta", self._check_all)]
            self._feed = finish_feed(self._store, self._check, self._check_all)
            self._feed.loop.start()
        interval = 2.0 if self._feed.prompt else 0.25
        ids, self._to_check = self._to_check, set()
        if now - self._checked_all >= interval:
            self._checked_all, ids = now, set(self._waiting)
        statuses = await self._store.by_ids(list(ids), {"status": 1})
        ids -= {doc["_id"] for doc in statuses if doc.get("status") not in (*FINISHED, GONE)}
        docs = {doc["_id"]: doc for doc in await self._store.by_ids(list(ids), None)}
        for job_id in ids:
            for future in self._waiting.get(job_id, ()):
                if not future.done():
                    self._answer(future, job_id, docs.get(job_id))
        return self._checked_all + interval - monotonic()

    def _answer(self, future: "asyncio.Future[Doc]", job_id: str, doc: Doc | None) -> None:
        try:
            if (finished := outcome_of(job_id, doc)) is not None:
                future.set_result(finished)
        except JobNotFound as error:
            future.set_exception(error)

    async def _stop_listening(self) -> None:
        feed, self._feed = self._feed, None
        while self._subscriptions:
            self._subscriptions.pop()()
        if feed is not None:
            await feed.loop.stop()
