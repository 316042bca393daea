"""One queue's collections on one event loop, and the one way to call the database."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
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
from jobqueue.store import failures, schema
from jobqueue.store.bulk import Bulk
from jobqueue.store.clients import Share, hosts_of
from jobqueue.store.clock import Clock
from jobqueue.store.hub import Hub
from jobqueue.store.setup import Setup
from jobqueue.store.single_flight import SingleFlight

T = TypeVar("T")

log = logging.getLogger("jobqueue")

TIMEOUT = 25.0
SCAN_TIMEOUT = 600.0  # For mending, which may have to read every job.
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
        self.setup = Setup(self)
        self._opening = SingleFlight(self._open)

    async def attempt(self, operation: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
        """Run an operation, and repeat it through a failover. It must be safe to repeat."""
        deadline = monotonic() + (timeout or self.timeout)
        while True:
            try:
                async with self.share.calls:
                    with pymongo.timeout(max(deadline - monotonic(), 0.001)):
                        return await operation()
            except PyMongoError as error:
                passing = failures.is_passing(error)
                if isinstance(error, DuplicateKeyError) or (not passing and failures.is_about_documents(error)):
                    raise
                if error.timeout or not passing or monotonic() + 0.1 > deadline:
                    raise failures.translate(error, self.hosts, self.database.name) from None
            await asyncio.sleep(0.05)

    async def call(self, operation: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
        """`attempt` an operation, and once more after setting the queue up if it lacks an index."""
        try:
            return await self.attempt(operation, timeout)
        except failures.NoUsableIndex:
            await self.setup.run()
        return await self.attempt(operation, timeout)

    async def hinted(
        self, index: str | None, operation: Callable[[Doc], Awaitable[T]], timeout: float | None = None
    ) -> T:
        """`attempt` an operation, given the options that hint at this index or at whatever can stand in for it."""
        if index is not None:
            try:
                return await self.attempt(lambda: operation({"hint": index}), timeout)
            except failures.NoUsableIndex:
                await self.setup.replace(index)
        try:
            return await self.attempt(lambda: operation({}), timeout)
        except failures.NoUsableIndex:  # `notablescan` allows a walk through a whole index.
            return await self.attempt(lambda: operation({"hint": "_id_"}), timeout)

    async def find(
        self,
        query: Doc,
        projection: Doc | None = None,
        source: AsyncCollection[Doc] | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> list[Doc]:
        collection, index = self.jobs if source is None else source, options.pop("hint", None)
        options["batch_size"] = options.get("limit") or _IDS_PER_QUERY + 1  # One round trip.
        return await self.hinted(
            index, lambda hint: collection.find(query, projection, **options, **hint).to_list(), timeout
        )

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
        index, timeout = options.pop("hint", None), options.pop("timeout", None)

        async def run(hint: Doc) -> list[Doc]:
            return await (await collection.aggregate(pipeline, batchSize=_IDS_PER_QUERY, **options, **hint)).to_list()

        return await self.hinted(index, run, timeout)

    async def firsts(
        self, index: str, match: Doc, key: str, fields: Sequence[str], *more: Doc, timeout: float | None = None
    ) -> list[Doc]:
        """The first job in an index for each value of `key`, at the cost of about one index key each."""
        order = next(each.document["key"] for each in schema.JOB_INDEXES if each.document["name"] == index)
        pick = {"_id": f"${key}", "first": {"$first": {name: f"${name}" for name in fields}}}
        pipeline = [{"$match": match}, {"$sort": dict(order)}, {"$group": pick}, *more]
        groups = await self.aggregate(pipeline, hint=index, timeout=timeout)
        return [{key: group["_id"], **group["first"]} for group in groups]

    async def open(self) -> None:
        """Make sure of the server, its clock and the stored format. Creates nothing."""
        if self.clock.stale or not self.topology:
            await self._opening.join()

    async def prepare(self, *, verify: bool = False) -> None:
        """Also create what a write needs; with `verify`, any index that has gone since. Safe in many processes."""
        await self.open()
        self.setup.note_write()
        if verify:
            await self.setup.run_for_a_worker()
        elif not self.prepared:
            await self.setup.run()

    async def time_of_write(self) -> float:
        """The time by which to date a write. Behind mongos, a queue has no shard to ask until it is set up."""
        if self.topology == "sharded":
            await self.prepare()
        return self.clock.now()

    async def format(self, timeout: float | None = None) -> Doc | None:
        """Read the format document afresh: it goes when anyone drops the queue."""
        doc = await self.call(lambda: self.meta.find_one({"_id": schema.FORMAT_ID}), timeout)
        self.prepared = schema.check_format(doc, self.name)
        return doc

    async def drop(self) -> None:
        await self.setup.forget()
        # The format document goes first and last, so that it never vouches for indexes that are gone.
        # Leases outlast their jobs, which would otherwise look free to claim.
        leases = schema.starting_with("range")["_id"]
        others = {"$or": [{"_id": {"$lt": leases["$gte"]}}, {"_id": {"$gte": leases["$lt"]}}]}
        await self.call(lambda: self.meta.delete_many(others))
        await self.call(self.jobs.drop)
        await self.call(self.meta.drop)
        self.hub.publish("meta", schema.FORMAT_ID)

    async def _open(self) -> None:
        patience = self.share.client.options.timeout or self.share.client.options.server_selection_timeout
        limit = self.timeout if self.topology else min(self.timeout, patience)
        asked = monotonic()
        hello = await self.call(lambda: self.database.command("hello", codec_options=CODEC), limit)
        self.clock.is_routed = hello.get("msg") == "isdbgrid"
        await self._set_clock(hello["localTime"], asked, limit)
        self.deployment = deployment(hello)
        if self.topology:
            return
        if hello["maxWireVersion"] < _WIRE_VERSION_OF_7_0:
            raise InvalidConfig(f"MongoDB at {self.hosts} is too old: 7.0 or later is needed")
        await self.format()
        self.topology = "sharded" if self.clock.is_routed else "replica set" if "setName" in hello else "standalone"

    async def _set_clock(self, greeted: datetime, asked: float, limit: float) -> None:
        def observe(date: datetime, asked: float) -> bool:
            """False for a slow answer, such as the first on a connection, which says little about the clock."""
            answered = monotonic()
            self.clock.observe(date.replace(tzinfo=UTC).timestamp(), asked, answered)
            return answered - asked < 0.002

        greeted_at = asked
        if not self.clock.is_routed and observe(greeted, asked):
            return
        for _ in range(2):
            asked = monotonic()
            date = await self.call(self._read_time, limit)
            if date is None:  # No shard holds the queue yet, and no job depends on the router's time.
                observe(greeted, greeted_at)
                self.clock.distrust()
            if date is None or observe(date, asked):
                return

    async def _read_time(self) -> datetime | None:
        if self.clock.is_routed:
            # The shard evaluates a find's projection. `hello`, aggregations and updates have the router's time.
            found = await self.meta.find_one({"_id": schema.FORMAT_ID}, {"localTime": "$$NOW"})
        else:
            found = await self.database.command("hello", codec_options=CODEC)
        return None if found is None else found["localTime"]

    def note_standalone(self) -> None:
        if self.hosts not in _standalones:
            _standalones.add(self.hosts)
            log.warning(
                "MongoDB at %s is a standalone server without change streams: workers poll, and events "
                "stay within each process",
                self.hosts,
            )
