"""The calls that the store makes on a collection. mongomock matches, updates, sorts and groups."""

import asyncio
import functools
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, ParamSpec, Self, TypeVar

from bson import Timestamp
from mongomock.aggregate import process_pipeline
from pymongo import DeleteMany, IndexModel, UpdateMany
from pymongo.errors import BulkWriteError, DuplicateKeyError
from pymongo.results import BulkWriteResult, DeleteResult, UpdateResult

from jobqueue.model.document import BULK, Doc
from jobqueue.store.probes import COLLATION_PROBE
from jobqueue.store.schema import LOCK_NAMES
from jobqueue.testing.mock.indexes import UNIQUE_FIELDS, UniqueKeys, hinted
from jobqueue.testing.mock.values import Stamp, from_mock, to_mock, to_query

P = ParamSpec("P")
T = TypeVar("T")

_lock = threading.Lock()  # A worker calls from two threads, and mongomock is not safe across them.


def atomic(operation: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(operation)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        await asyncio.sleep(0)  # Other tasks get their turn, as they would during a round trip.
        with _lock:
            return operation(*args, **kwargs)

    return call


class Cursor:
    def __init__(self, read: Callable[[], list[Doc]]) -> None:
        self._read = read

    @atomic
    def to_list(self) -> list[Doc]:
        return [from_mock(doc) for doc in self._read()]


class Collection:
    def __init__(self, collection: Any) -> None:
        self.name: str = collection.name
        self._collection = collection

    def with_options(self, **_: Any) -> Self:
        return self

    def find(self, query: Doc, projection: Doc | None = None, *, hint: str | None = None, **options: Any) -> Cursor:
        fields = projection and dict(projection)  # mongomock writes to it.
        return Cursor(lambda: list(self._collection.find(hinted(to_query(query), hint), fields, **options)))

    async def find_one(self, query: Doc) -> Doc | None:
        return next(iter(await self.find(query, limit=1).to_list()), None)

    async def aggregate(self, pipeline: list[Doc], *, hint: str | None = None, **_: Any) -> Cursor:
        return Cursor(lambda: self._aggregate(to_query({"stages": pipeline})["stages"], hint))

    @atomic
    def count(self, query: Doc, hint: str | None = None, **options: Any) -> int:
        return int(self._collection.count_documents(hinted(to_query(query), hint), **options))

    @atomic
    def insert_many(self, docs: list[Doc], ordered: bool = True) -> None:
        keys = UniqueKeys(self._collection)

        def insert(doc: Doc) -> Counter[str]:
            doc = _not_bulk(to_mock(doc)) | {
                name: Stamp.next() for name, value in doc.items() if value == Timestamp(0, 0)
            }
            keys.move({}, doc)
            try:
                self._collection.insert_one(doc)
            except DuplicateKeyError:
                keys.move(doc, {})
                raise
            return Counter(nInserted=1)

        _each(docs, insert, ordered)

    @atomic
    def update_one(self, query: Doc, update: Doc, upsert: bool = False, hint: str | None = None) -> UpdateResult:
        """The store uses this for no field of a unique index."""
        result: UpdateResult = self._collection.update_one(hinted(to_query(query), hint), to_mock(update), upsert)
        return result

    @atomic
    def update_many(self, query: Doc, update: Doc, hint: str | None = None) -> UpdateResult:
        return UpdateResult({"n": self._update(query, update, hint)}, acknowledged=True)

    @atomic
    def delete_many(self, query: Doc) -> DeleteResult:
        return DeleteResult({"n": self._delete(query)}, acknowledged=True)

    @atomic
    def delete_one(self, query: Doc) -> DeleteResult:
        result: DeleteResult = self._collection.delete_one(to_query(query))
        return result

    @atomic
    def bulk_write(self, requests: Sequence[UpdateMany | DeleteMany], ordered: bool = True) -> BulkWriteResult:
        def write(request: UpdateMany | DeleteMany) -> Counter[str]:
            if isinstance(request, DeleteMany):
                return Counter(nRemoved=self._delete(dict(request._filter)))
            return Counter(nMatched=self._update(dict(request._filter), request._doc, request._hint))

        return BulkWriteResult(_each(requests, write, ordered), acknowledged=True)

    @atomic
    def create_indexes(self, indexes: list[IndexModel]) -> None:
        """By name and keys only: `UniqueKeys` keeps them unique."""
        for index in indexes:
            self._collection.create_index(list(index.document["key"].items()), name=index.document["name"])

    @atomic
    def index_information(self) -> Doc:
        present = self._collection.index_information()
        return {name: {**index, "unique": True} if name in LOCK_NAMES else index for name, index in present.items()}

    @atomic
    def drop(self) -> None:
        self._collection.drop()

    def _delete(self, query: Doc) -> int:
        return int(self._collection.delete_many(to_query(query)).deleted_count)

    def _update(self, query: Doc, update: Any, hint: Any) -> int:
        """A duplicate key leaves the whole statement undone, which is one of the things that a server may do."""
        if isinstance(update, list):
            return sum(self._update({**query, "_id": job_id}, each, hint) for job_id, each in _one_by_one(update))
        query, update = hinted(to_query(query), hint), to_mock(update)
        stamped = update.pop("$currentDate", {})
        fields, unset = _not_bulk(update.get("$set", {})), update.get("$unset", {})
        if not stamped and UNIQUE_FIELDS.keys().isdisjoint([*fields, *unset]):
            return int(self._collection.update_many(query, update).matched_count)
        docs, keys = list(self._collection.find(query, dict(UNIQUE_FIELDS))), UniqueKeys(self._collection)
        for doc in docs:
            keys.move(doc, {name: value for name, value in {**doc, **fields}.items() if name not in unset})
        self._collection.update_many(query, update)
        for doc in docs if stamped else ():
            self._collection.update_one({"_id": doc["_id"]}, {"$set": dict.fromkeys(stamped, Stamp.next())})
        return len(docs)

    def _aggregate(self, stages: list[Doc], hint: str | None) -> list[Doc]:
        if stages == COLLATION_PROBE:
            return []  # mongomock has no collations.
        if union := stages[-1].get("$unionWith"):
            other = Collection(self._collection.database[union["coll"]])
            return self._aggregate(stages[:-1], hint) + other._aggregate(union["pipeline"], None)
        docs = list(self._collection.find(hinted(stages[0]["$match"], hint)))
        # mongomock drops a whole `$first` that names a missing field, so it gets the document to pick from.
        first = stages[-1].get("$group", {}).get("first")
        picked = first and first["$first"]
        if picked:
            first["$first"] = "$$ROOT"
        groups = list(process_pipeline(docs, self._collection.database, stages[1:], None))
        for group in groups if picked else ():
            group["first"] = {name: value for name, value in group["first"].items() if name in picked}
        return groups


def _not_bulk(fields: Doc) -> Doc:
    """Range leases need update pipelines, which mongomock lacks. Under any other `rev` a job is claimed by itself."""
    if fields.get("rev") == BULK:
        fields["rev"] = f"{BULK}:mock"
    return fields


def _one_by_one(pipeline: list[Doc]) -> Iterator[tuple[str, Doc]]:
    """The store's one update pipeline for jobs, which gives each its own result, as plain updates."""
    fields = dict(pipeline[0]["$set"])
    results, position = fields.pop("result")["$arrayElemAt"]
    unset = {name: 1 for name, value in fields.items() if value == "$$REMOVE"}
    same = {name: value["$literal"] for name, value in fields.items() if name not in unset}
    for job_id, result in zip(position["$indexOfArray"][0]["$literal"], results["$literal"], strict=True):
        yield job_id, {"$set": {**same, "result": result}, "$unset": unset}


def _each(items: Sequence[T], write: Callable[[T], Counter[str]], ordered: bool) -> Doc:
    """Carry out a bulk's statements, and report as the driver does."""
    counts, errors = Counter(nInserted=0, nMatched=0, nRemoved=0), []
    for index, item in enumerate(items):
        try:
            counts.update(write(item))
        except DuplicateKeyError as error:
            errors.append({"index": index, "code": error.code, "errmsg": str(error)})
            if ordered:
                break
    if errors:
        raise BulkWriteError({**counts, "writeErrors": errors})
    return dict(counts)
