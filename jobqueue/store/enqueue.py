"""Storing new jobs. Adds that arrive together share one write."""

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import dataclass

from bson import Timestamp
from pymongo.errors import BulkWriteError

from jobqueue.model.document import KEY, LINE, Doc
from jobqueue.model.drafts import mark_bulk
from jobqueue.model.errors import DatabaseRefused, JobQueueError, QueueUnavailable
from jobqueue.runtime.batcher import Batcher
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import spawn
from jobqueue.store import failures, keys
from jobqueue.store.ranges.view import as_they_stand
from jobqueue.store.schema import ARRIVAL, UNIQUE_KEYS
from jobqueue.store.settle import settle
from jobqueue.store.store import Store

log = logging.getLogger("jobqueue")

_CHUNK = 10_000
_KEY_TEXT = 2**19  # A query for rivals holds every key, and so does a reply that refuses them. Each must fit 16 MiB.


def is_keyed(doc: Doc) -> bool:
    return "key" in doc or "solo" in doc


def locks_of(docs: list[Doc]) -> list[str]:
    return [lock for lock in UNIQUE_KEYS if any(lock in doc for doc in docs)] if any(map(is_keyed, docs)) else []


async def insert(store: Store, docs: list[Doc], timeout: float | None = None) -> list[Doc]:
    """Store jobs in order. Returns, for each, itself or the stored job that stands for it."""
    if (locks := locks_of(docs)) and not await store.setup.enforces(locks, timeout):
        await store.setup.run()
    await store.prepare()
    mark_bulk(docs)
    stored = []
    for chunk in chunks(docs):
        with store.hub.writing():
            stored += await _insert_chunk(store, chunk, timeout)
    return stored


def chunks(docs: list[Doc]) -> Iterator[list[Doc]]:
    """Also cuts before a job that would join its group's line while an earlier one has its key checked."""
    start, key_text, checking = 0, 0, set[str]()
    for index, doc in enumerate(docs):
        is_full = index - start == _CHUNK or key_text > _KEY_TEXT
        if is_full or (checking and doc["gate"] == LINE and doc["group"] in checking):
            yield docs[start:index]
            start, key_text, checking = index, 0, set()
        if is_keyed(doc):
            key_text += len(doc.get("key", "")) + len(doc.get("solo", ""))
        if "group" in doc and doc["gate"] == KEY:
            checking.add(doc["group"])
    if docs:
        yield docs[start:]


async def _insert_chunk(store: Store, docs: list[Doc], timeout: float | None) -> list[Doc]:
    if len(docs) > 1:
        await keys.free_lapsed(store, docs)  # A job that needed a second insert would lose its place in the order.
    standing_for: dict[int, Doc] = {}
    pending = docs
    while pending and (refused := await _insert_new(store, pending, timeout)):
        rivals = keys.Rivals(await as_they_stand(store, await store.find(keys.rivals_query(refused))))
        pending = []
        for doc in refused:
            rival = rivals.of(doc)
            if rival is None or (joined := await keys.join(store, doc, rival)) is None:
                pending.append(doc)
            else:
                standing_for[id(doc)] = dict(joined)
                rivals.add(joined)
                store.hub.publish("jobs", [joined])  # It may be this add's own job, from a reply that was lost.
                if joined["_id"] != doc["_id"]:
                    store.hub.emit("duplicate", joined["_id"])
    stored = [standing_for.get(id(doc), doc) for doc in docs] if standing_for else docs
    try:
        if settled := await settle(store, stored):
            stored = [{**doc, **settled.get(doc["_id"], {})} for doc in stored]
    except JobQueueError as error:
        log.warning("the jobs are stored, and a worker will finish queueing them: %s", error)
    return stored


async def _insert_new(store: Store, docs: list[Doc], timeout: float | None) -> list[Doc]:
    """Returns the jobs whose id or key is taken."""
    origin = store.hub.origin
    for doc in docs:
        doc["seq"] = ARRIVAL
        doc["origin"] = origin
    # A bound below the values that the server is about to give, for this process's workers to scan from.
    earliest = Timestamp(int(store.clock.now()) - 1, 0)
    refused: list[Doc] = []
    faults = []
    try:
        await store.call(lambda: store.jobs.insert_many(docs, ordered=False), timeout)
    except BulkWriteError as error:
        errors = failures.write_errors(error)
        faults = [each for each in errors if each["code"] != failures.DUPLICATE_KEY]
        refused = [docs[each["index"]] for each in errors]
        left_out = set(map(id, refused))
        docs = [doc for doc in docs if id(doc) not in left_out]
    for doc in docs:
        doc["seq"] = earliest
    store.hub.publish("jobs", docs)
    if store.hub.wants("events"):
        for doc in docs:
            store.hub.emit("added", doc["_id"])
    if faults:
        raise DatabaseRefused(f"MongoDB refused a job: {faults[0]['errmsg'][:200]}", faults[0]["code"])
    return refused


@dataclass(slots=True)
class _Add:
    doc: Doc
    stored: "asyncio.Future[Doc]"
    since: float


class Inserter:
    """Keyed jobs are batched apart, as their insert waits for an open transaction that took the key."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._plain = Batcher(self._flush)
        self._keyed = Batcher(self._flush_keyed)
        self._alone: set[asyncio.Task[None]] = set()

    def add(self, doc: Doc) -> "asyncio.Future[Doc]":
        add = _Add(doc, asyncio.get_running_loop().create_future(), monotonic())
        (self._keyed if is_keyed(doc) else self._plain).put(add)
        return add.stored

    async def drain(self) -> None:
        await self._plain.drain()
        await self._keyed.drain()
        if self._alone:
            await asyncio.wait(self._alone)

    async def _flush(self, adds: list[_Add], patience: float | None = None) -> None:
        # Time spent waiting for the batch before counts, so that no caller waits for two timeouts.
        timeout = max(adds[0].since + self._store.timeout - monotonic(), min(1, self._store.timeout))
        try:
            stored = await insert(self._store, [add.doc for add in adds], min(patience or timeout, timeout))
        except Exception as error:
            if patience and isinstance(error, QueueUnavailable) and timeout > patience:
                raise
            if len(adds) > 1 and failures.may_be_one_items_fault(error):
                # The server does not always name the job. Those that it has stored are found by their ids.
                await self._flush(adds[: len(adds) // 2], patience)
                await self._flush(adds[len(adds) // 2 :], patience)
                return
            for add in adds:
                if not add.stored.done():
                    add.stored.set_exception(error)
        else:
            for add, doc in zip(adds, stored, strict=True):
                if not add.stored.done():
                    add.stored.set_result(doc)

    async def _flush_keyed(self, adds: list[_Add]) -> None:
        try:
            await self._flush(adds, keys.PATIENCE)
        except QueueUnavailable:
            # One of them may be waiting for a transaction. The others need not.
            for add in (add for add in adds if not add.stored.done()):
                task = spawn(self._flush([add]))
                self._alone.add(task)
                task.add_done_callback(self._alone.discard)
