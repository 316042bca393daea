"""Change streams. They are hints: whoever follows one also checks for itself after any gap."""

import asyncio
import contextlib
import json
import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import pymongo
from pymongo import ReadPreference
from pymongo.asynchronous.database import AsyncDatabase
from pymongo.errors import PyMongoError
from pymongo.read_concern import ReadConcern

from jobqueue.model.document import BULK, ENDED, READY, TIME, Doc
from jobqueue.model.errors import QueueUnavailable
from jobqueue.model.records import JOB_EVENTS, Event
from jobqueue.runtime.loop import Loop
from jobqueue.store import failures, schema
from jobqueue.store.clients import for_streams
from jobqueue.store.store import CODEC, Store

log = logging.getLogger("jobqueue")

_AWAIT = 10.0
_SMALL_JOB = 2048
_REV = "updateDescription.updatedFields.rev"
_EDIT = "updateDescription.updatedFields.edit"
_STARTED = "updateDescription.updatedFields.started"
_BEAT = "updateDescription.updatedFields.beat"


class Feed:
    """Keeps one stream open. `on_gap` is called whenever changes may have been missed."""

    def __init__(
        self,
        store: Store,
        branches: list[Doc],
        fields: Doc,
        on_change: Callable[[Doc], None],
        on_gap: Callable[[], None] = lambda: None,
        resume: bool = False,
    ) -> None:
        self.prompt = False  # Whether changes are arriving without delay. Behind mongos they lag.
        self.tried = asyncio.Event()
        self.loop = Loop("watching for changes", self._follow)
        self._store = store
        ours = {"ns.coll": {"$in": [store.jobs.name, store.meta.name]}}
        projection = {"operationType": 1, "documentKey._id": 1, **fields}
        self._pipeline: list[Doc] = [{"$match": {**ours, "$or": branches}}, {"$project": projection}]
        self._on_change = on_change
        self._on_gap = on_gap
        self._resume = resume
        self._token: Mapping[str, Any] | None = None
        self._refused = False

    async def _follow(self) -> float:
        store = self._store
        try:
            await store.open()
            if store.topology == "standalone":
                store.note_standalone()
                return math.inf
            share = for_streams(store.share)
            try:
                await self._read(share.client.get_database(store.database.name, CODEC, ReadPreference.PRIMARY))
            finally:
                await share.release()
        except PyMongoError as error:
            failure = failures.translate(error, store.hosts, store.database.name)
            if isinstance(failure, QueueUnavailable):
                raise failure from None
            if self._token is None:
                if not self._refused:
                    log.warning("change streams are not available, so polling: %s", failure)
                self._refused = True
                return 10
            self._token = None  # The history that it points into is gone.
        finally:
            self.tried.set()
            if self.prompt:
                self.prompt = False
                self._on_gap()
        return 0.05

    async def _read(self, database: AsyncDatabase[Doc]) -> None:
        store = self._store
        with pymongo.timeout(_AWAIT * 2):
            stream = await database.with_options(read_concern=ReadConcern("majority")).watch(
                self._pipeline, max_await_time_ms=int(_AWAIT * 1000), start_after=self._token
            )
        try:
            self.prompt = store.topology != "sharded"
            self.tried.set()
            self.loop.backoff.succeeded()
            self.loop.healthy_until = math.inf
            self._on_gap()
            while stream.alive:
                if self._resume:
                    self._token = stream.resume_token
                with pymongo.timeout(_AWAIT + 5):  # A link can die without a word.
                    change = await stream.try_next()
                if change is not None and change["operationType"] != "invalidate":
                    self._on_change(change)
                    if not stream._cursor._has_next():
                        await asyncio.sleep(0.001)  # Acting on the news comes before asking for more.
            self._token = None
        finally:
            with contextlib.suppress(PyMongoError), pymongo.timeout(0.5):
                await stream.close()


def _revs(store: Store, events: str, gates: str) -> Doc:
    """Matches the `rev` of other processes' writes. The hub has told this one of its own. BULK names no process."""
    return {"$regex": f"^(?!{BULK}$)({events}):({gates}):(?!{store.hub.origin})"}


def _inserts(store: Store) -> Doc:
    # Jobs are told by their fields. Each test of the collection's name costs the server more, on every write.
    of_a_job = {"operationType": "insert", "fullDocument.gate": {"$exists": True}}
    return {**of_a_job, "fullDocument.origin": {"$ne": store.hub.origin}}


def work_feed(
    store: Store, on_job: Callable[[Doc], None], on_meta: Callable[[str], None], on_gap: Callable[[], None]
) -> Feed:
    """What wakes a worker. `on_job` gets as much of the job as the change shows."""

    def on_change(change: Doc) -> None:
        key = change.get("documentKey", {}).get("_id", schema.FORMAT_ID)
        if str(key).startswith(("config:", "schedule:")):
            on_meta(key)
        elif change["operationType"] == "insert":
            on_job(change["fullDocument"])
        else:
            fields = change["updateDescription"]["updatedFields"]
            on_job({**fields, "gate": fields["rev"].split(":")[1]})

    # An insert without an origin comes from a transaction, which leaves its follow-ups to workers.
    actionable = [{"fullDocument.gate": {"$in": [READY, TIME]}}, {"fullDocument.origin": {"$exists": False}}]
    branches: list[Doc] = [
        {**_inserts(store), "$or": actionable},
        {"operationType": "update", _REV: _revs(store, "[a-z]*", f"{READY}|{TIME}|{ENDED}")},
        {"operationType": "update", _REV: BULK, _EDIT: {"$regex": f"^(?!{store.hub.origin})"}},
        {"documentKey._id": {"$regex": "^(config|schedule):"}},
        {"operationType": "drop"},
    ]
    # A small job comes whole, so that an idle worker can claim it unread.
    small = {"$lte": [{"$bsonSize": "$fullDocument"}, _SMALL_JOB]}
    outline = {name: f"$fullDocument.{name}" for name in ("gate", "lane", "priority", "seq", "at", "todo", "origin")}
    inserted = {"$cond": [small, "$fullDocument", outline]}
    fields = {"fullDocument": inserted, _REV: 1, "updateDescription.updatedFields.at": 1}
    return Feed(store, branches, fields, on_change, on_gap)


def finish_feed(store: Store, on_finish: Callable[[str], None], on_gap: Callable[[], None]) -> Feed:
    def on_change(change: Doc) -> None:
        if change["operationType"] == "drop":
            on_gap()
        else:
            on_finish(change["documentKey"]["_id"])

    finished = _revs(store, "completed|terminated|cancelled|removed", "[a-z]*")
    return Feed(store, [{"operationType": "update", _REV: finished}, {"operationType": "drop"}], {}, on_change, on_gap)


def event_feed(store: Store, on_event: Callable[[Event], None]) -> Feed:
    def on_change(change: Doc) -> None:
        key = change["documentKey"]["_id"]
        fields = change.get("fullDocument") or change["updateDescription"]["updatedFields"]
        added = "gate" in change.get("fullDocument", ())
        kind = "added" if added else (fields.get("rev") or fields["beat"]).partition(":")[0]
        if kind != "active" and "started" in fields:  # A job from a range, whose start came with its outcome.
            on_event(Event("active", key))
        if kind in JOB_EVENTS:
            on_event(Event(kind, key, json.loads(fields["beat"].rpartition(":")[2]) if kind == "progress" else None))
        elif kind:
            on_event(Event(kind, data=key.removeprefix("config:name:") if key != "config:queue" else None))

    revs = _revs(store, "[a-z]+", "[a-z]*")
    branches: list[Doc] = [
        {**_inserts(store), "fullDocument.removed": {"$exists": False}},
        {"operationType": "update", _REV: revs},
        {"operationType": "update", _REV: _revs(store, "", "[a-z]*"), _STARTED: {"$exists": True}},
        {"operationType": "update", _BEAT: {"$regex": f"^progress:(?!{store.hub.origin})"}},
        {"operationType": "insert", "ns.coll": store.meta.name, "fullDocument.rev": revs},
    ]
    fields = ["fullDocument.rev", "fullDocument.gate", _REV, _BEAT, _STARTED]
    return Feed(store, branches, dict.fromkeys(fields, 1), on_change, resume=True)
