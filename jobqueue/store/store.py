"""One queue's collections on one event loop, and the one way to call the database."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC
from typing import Any, TypeVar

import pymongo
from bson import CodecOptions, DatetimeConversion, Timestamp
from pymongo import ReadPreference, WriteConcern
from pymongo.asynchronous.collection import AsyncCollection
from pymongo.errors import DuplicateKeyError, InvalidName, PyMongoError
from pymongo.read_concern import ReadConcern

from jobqueue.model.document import Doc
from jobqueue.model.errors import InvalidConfig
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import spawn
from jobqueue.store import failures, schema
from jobqueue.store.bulk import Bulk
from jobqueue.store.clients import Share, hosts_of
from jobqueue.store.clock import Clock
from jobqueue.store.hub import Hub

T = TypeVar("T")

log = logging.getLogger("jobqueue")

TIMEOUT = 25.0
BATCH = 1000
REPLICATION_PAUSE = 0.01
CODEC: CodecOptions[Doc] = CodecOptions(
    datetime_conversion=DatetimeConversion.DATETIME_AUTO, unicode_decode_error_handler="replace"
)
_WIRE_VERSION_OF_7_0 = 21
_IDS_PER_QUERY = 20_000
_standalones: set[str] = set()


def deployment(hello: Doc) -> object:
    """What tells one replica set from another. Routers say nothing of their cluster."""
    return hello.get("msg"), hello.get("setName"), sorted(hello.get("hosts", ()))


class Store:
    def __init__(self, share: Share, database: str | None, name: str, hub: Hub) -> None:
        self.share = share
        self.name = name
        self.hub = hub
        self.clock = Clock()
        self.hosts = hosts_of(share.client)
        self.timeout = share.client.options.timeout or TIMEOUT
        self.topology = ""
        self.deployment: object = None
        self.prepared = False
        self.fenced: dict[float, Timestamp] = {}  # By priority: no range or lease holds a BULK job before this.
        try:
            # Pinned, whatever the client's own settings: the guarantees rest on these.
            self.database = share.client.get_database(
                database or share.client.get_default_database("jobqueue").name,
                codec_options=CODEC,
                read_preference=ReadPreference.PRIMARY,
                write_concern=WriteConcern("majority"),
                # Only a local read is sure to hold every acknowledged write: a new primary's majority view lags.
                read_concern=ReadConcern("local"),
            )
        except (InvalidName, TypeError) as error:
            raise InvalidConfig(f"the database name is not valid: {error}") from None
        self.jobs = self.database[f"{schema.PREFIX}{name}.jobs"]
        self.meta = self.database[f"{schema.PREFIX}{name}.meta"]
        # What this shows cannot be rolled back. A job is released on another's account only if it agrees.
        self.durable_jobs = self.jobs.with_options(read_concern=ReadConcern("majority"))
        self.durable_meta = self.meta.with_options(read_concern=ReadConcern("majority"))
        self.bulk = Bulk(self.call, self.jobs)
        self._running: dict[str, asyncio.Task[None]] = {}

    async def call(self, operation: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
        """Run an operation, and repeat it through a failover. It must be safe to repeat."""
        deadline = monotonic() + (timeout or self.timeout)
        may_prepare = True
        while True:
            try:
                async with self.share.calls:
                    with pymongo.timeout(max(deadline - monotonic(), 0.001)):
                        return await operation()
            except PyMongoError as error:
                passing = failures.is_passing(error)
                if isinstance(error, DuplicateKeyError) or (not passing and failures.is_about_documents(error)):
                    raise
                if may_prepare and failures.lacks_index(error):
                    may_prepare = self.prepared = False
                elif error.timeout or not passing or monotonic() + 0.1 > deadline:
                    raise failures.translate(error, self.hosts, self.database.name) from None
            if not may_prepare:
                await self.prepare()  # The queue was dropped, and an insert has brought it back bare.
            await asyncio.sleep(0.05)

    async def find(
        self,
        query: Doc,
        projection: Doc | None = None,
        source: AsyncCollection[Doc] | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> list[Doc]:
        collection = self.jobs if source is None else source
        options["batch_size"] = options.get("limit") or _IDS_PER_QUERY + 1  # One round trip.
        return await self.call(lambda: collection.find(query, projection, **options).to_list(), timeout)

    async def by_ids(
        self, ids: Sequence[str], projection: Doc | None = schema.SLIM, source: AsyncCollection[Doc] | None = None
    ) -> list[Doc]:
        docs = []
        for start in range(0, len(ids), _IDS_PER_QUERY):
            docs += await self.find({"_id": {"$in": ids[start : start + _IDS_PER_QUERY]}}, projection, source)
        return docs

    async def aggregate(
        self, pipeline: list[Doc], source: AsyncCollection[Doc] | None = None, **options: Any
    ) -> list[Doc]:
        collection = self.jobs if source is None else source

        async def run() -> list[Doc]:
            return await (await collection.aggregate(pipeline, batchSize=_IDS_PER_QUERY, **options)).to_list()

        return await self.call(run)

    async def firsts(self, index: str, match: Doc, key: str, fields: Sequence[str], *more: Doc) -> list[Doc]:
        """The first job in an index for each value of `key`, at the cost of about one index key each."""
        order = next(each.document["key"] for each in schema.JOB_INDEXES if each.document["name"] == index)
        pick = {"_id": f"${key}", "first": {"$first": {name: f"${name}" for name in fields}}}
        groups = await self.aggregate([{"$match": match}, {"$sort": dict(order)}, {"$group": pick}, *more], hint=index)
        return [{key: group["_id"], **group["first"]} for group in groups]

    async def open(self) -> None:
        """Make sure of the server, its clock and the stored format. Creates nothing."""
        if self.clock.stale or not self.topology:
            await self._once("open", self._open)

    async def prepare(self, *, verify: bool = False) -> None:
        """Also create what a write needs; with `verify`, any index that has gone since. Safe in many processes."""
        await self.open()
        if verify or not self.prepared:
            await self._once("prepare", self._prepare)

    async def format(self, timeout: float | None = None) -> Doc | None:
        """Read the format document afresh: it goes when anyone drops the queue."""
        doc = await self.call(lambda: self.meta.find_one({"_id": schema.FORMAT_ID}), timeout)
        self.prepared = schema.check_format(doc, self.name)
        return doc

    async def drop(self) -> None:
        self.prepared = False
        # The format document goes first and last, so that it never vouches for indexes that are gone.
        # Leases outlast their jobs, which would otherwise look free to claim.
        await self.call(lambda: self.meta.delete_many({"$nor": [schema.starting_with("range")]}))
        await self.call(self.jobs.drop)
        await self.call(self.meta.drop)
        self.hub.publish("meta", schema.FORMAT_ID)

    async def _once(self, name: str, work: Callable[[], Any]) -> None:
        if name not in self._running or self._running[name].done():
            self._running[name] = spawn(work())
            self._running[name].add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._running[name])

    async def _open(self) -> None:
        patience = self.share.client.options.timeout or self.share.client.options.server_selection_timeout
        limit = self.timeout if self.topology else min(self.timeout, patience)
        for _ in range(3):
            asked = monotonic()
            hello = await self.call(lambda: self.database.command("hello", codec_options=CODEC), limit)
            answered = monotonic()
            self.clock.observe(hello["localTime"].replace(tzinfo=UTC).timestamp(), asked, answered)
            if answered - asked < 0.002:
                break  # A slow answer, such as the first on a connection, says little about the clock.
        self.deployment = deployment(hello)
        if self.topology:
            return
        if hello["maxWireVersion"] < _WIRE_VERSION_OF_7_0:
            raise InvalidConfig(f"MongoDB at {self.hosts} is too old: 7.0 or later is needed")
        await self.format()
        sharded = hello.get("msg") == "isdbgrid"
        self.topology = "sharded" if sharded else "replica set" if "setName" in hello else "standalone"

    def note_standalone(self) -> None:
        if self.hosts not in _standalones:
            _standalones.add(self.hosts)
            log.warning(
                "MongoDB at %s is a standalone server without change streams: workers poll, and events "
                "stay within each process",
                self.hosts,
            )

    async def _prepare(self) -> None:
        while True:
            try:
                await self.call(lambda: self.jobs.create_indexes(schema.JOB_INDEXES))
                break
            except DuplicateKeyError:
                if not await self._free_doubled_keys():
                    raise InvalidConfig(f"the queue {self.name!r} holds jobs that share a lock") from None
        await self.call(lambda: self.meta.create_indexes(schema.META_INDEXES))
        current = {"$max": {"version": schema.FORMAT}}
        await self.call(lambda: self.meta.update_one({"_id": schema.FORMAT_ID}, current, upsert=True))
        await self.format()

    async def _free_doubled_keys(self) -> bool:
        """Adds that raced a drop met no index. All of their jobs stay, and the first keeps the key."""
        freed = False
        for lock in schema.UNIQUE_KEYS:
            same = {"_id": f"${lock}", "ids": {"$push": "$_id"}}
            doubled: list[Doc] = [
                {"$match": {lock: {"$exists": True}}},
                {"$group": same},
                {"$match": {"ids.1": {"$exists": True}}},
            ]
            for group in await self.aggregate(doubled):
                later, unset = {"_id": {"$in": group["ids"][1:]}}, {"$unset": {lock: 1}}
                await self.call(lambda: self.jobs.update_many(later, unset))  # noqa: B023
                freed = True
        return freed
