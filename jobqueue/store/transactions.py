"""Adding inside the caller's transaction, where a duplicate key or an index build would abort it."""

import asyncio
import weakref
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pymongo import ReadPreference
from pymongo.asynchronous.client_session import AsyncClientSession
from pymongo.errors import PyMongoError
from pymongo.synchronous.client_session import ClientSession

from jobqueue.model.document import GONE, REQUEST, Doc
from jobqueue.model.errors import InvalidConfig
from jobqueue.model.gates import GROUP_FIELDS, without
from jobqueue.store import failures, keys
from jobqueue.store.clients import unwrap
from jobqueue.store.enqueue import chunks, locks_of
from jobqueue.store.schema import ARRIVAL
from jobqueue.store.statements import to_update
from jobqueue.store.store import CODEC, Store, deployment

_same_server: "weakref.WeakKeyDictionary[Store, weakref.WeakValueDictionary[int, Any]]" = weakref.WeakKeyDictionary()


def in_transaction(session: Any) -> bool:
    if session is None:
        return False
    if not isinstance(unwrap(session), AsyncClientSession | ClientSession):
        raise InvalidConfig(f"session must be a PyMongo or Motor session, not {type(session).__name__}")
    if session.has_ended:
        raise InvalidConfig("the session has ended")
    return bool(session.in_transaction)


class Transaction:
    """Reads and writes through the session's own client, the only one that may use it."""

    def __init__(self, store: Store, session: Any) -> None:
        self._store = store
        self._session = unwrap(session)
        database = self._session.client.get_database(
            store.database.name, codec_options=CODEC, read_preference=ReadPreference.PRIMARY
        )
        self._jobs = database[store.jobs.name]
        self._meta = database[store.meta.name]

    async def begin(self) -> None:
        store = self._store
        if not store.prepared:
            await store.format()
        # Once a transaction has run a command, creating the collections outside it would abort it.
        # Its insert then creates them, and the indexes follow on the queue's next use.
        # Across shards it cannot, so there the transaction may have to be run again.
        if self._session._starting_transaction or store.topology == "sharded":
            await store.prepare()
        client = self._session.client
        checked = _same_server.setdefault(store, weakref.WeakValueDictionary())
        if client is not store.share.client and id(client) not in checked:
            theirs = await self._run(lambda: client.admin.command("hello", codec_options=CODEC))
            if deployment(theirs) != store.deployment:
                raise InvalidConfig(f"the session belongs to another server than the queue's, {store.hosts}")
            checked[id(client)] = client

    async def find(self, query: Doc, projection: Doc | None = None) -> list[Doc]:
        """What has been committed, followed by the transaction's own view, whose snapshot may be older."""
        inside = await self._run(lambda: self._jobs.find(query, projection, session=self._session).to_list())
        return [*await self._store.find(query, projection), *inside]

    async def insert(self, docs: list[Doc]) -> list[Doc]:
        """Like `enqueue.insert`. Workers settle these jobs after the commit."""
        session, now = self._session, self._store.clock.now()
        if not await self._store.setup.enforces(locks_of(docs)):
            # There is no unique index yet, so rivals are made to conflict on this document.
            turn = {"$set": {"by": self._store.hub.stamp(), "expires": datetime.fromtimestamp(now + 120, UTC)}}
            await self._run(lambda: self._meta.update_one({"_id": "keys"}, turn, upsert=True, session=session))
        rivals = keys.Rivals([rival for chunk in chunks(docs) for rival in await self.find(keys.rivals_query(chunk))])
        stored, new, lapsed = [], [], []
        for doc in docs:
            rival = rivals.of(doc)
            if rival is not None and keys.has_lapsed(rival, doc, now):
                lapsed.append(rival["_id"])
                rival = None
            if rival is None:
                new.append(doc)
                rivals.add(doc)
            elif rival["gate"] == REQUEST:
                rival = rivals.of({"solo": doc["solo"]}) or rival
            elif rival["_id"] != doc["_id"]:
                self._store.hub.emit("duplicate", rival["_id"])
                if "solo" in doc:
                    # The waiting job may start before the commit, and writing to it would hold up claims.
                    hidden = {"status": GONE, "gate": REQUEST, "removed": True, "todo": True, "at": 0}
                    new.append({**without(doc, ("solo", *GROUP_FIELDS)), **hidden})
                    rivals.add(new[-1])
            stored.append(rival or doc)
        if lapsed:
            free = to_update(keys.FREE_KEY, {"rev": f"::{self._store.hub.stamp()}"})
            await self._run(lambda: self._jobs.update_many({"_id": {"$in": lapsed}}, free, session=session))
        if new:
            await self._run(lambda: self._jobs.insert_many([{**doc, "seq": ARRIVAL} for doc in new], session=session))
        return stored

    async def _run(self, operation: Callable[[], Any]) -> Any:
        try:
            if isinstance(self._session, AsyncClientSession):
                return await operation()
            return await asyncio.to_thread(operation)
        except PyMongoError as error:
            raise failures.translate(error, self._store.hosts, self._store.database.name) from None
