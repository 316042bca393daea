"""What the queue's indexes mean for results. mongomock knows no hints, and no partial or multikey uniqueness."""

import itertools
from collections.abc import Hashable
from typing import Any

from mongomock.filtering import filter_applies
from pymongo.errors import DuplicateKeyError

from jobqueue.model.document import Doc
from jobqueue.store.failures import DUPLICATE_KEY
from jobqueue.store.schema import JOB_INDEXES, LOCK_INDEXES

_INDEXES = {index.document["name"]: index.document for index in JOB_INDEXES}
_UNIQUE = [index.document for index in LOCK_INDEXES]
UNIQUE_FIELDS = dict.fromkeys((field for index in _UNIQUE for field in index["key"]), True)


def hinted(query: Doc, hint: str | None) -> Doc:
    """A partial index finds only the documents that it holds."""
    only = _INDEXES.get(hint, {}).get("partialFilterExpression")
    return {"$and": [query, only]} if only else query


class UniqueKeys:
    """The keys that a collection's documents hold, for the length of one statement."""

    def __init__(self, collection: Any) -> None:
        self._collection = collection
        self._taken: set[Hashable] | None = None

    def move(self, before: Doc, after: Doc) -> None:
        """Account for a change to one document, or refuse it."""
        old, new = _keys(before), _keys(after)
        if self._taken is None:
            if new <= old:
                return
            holders = {"$or": [index["partialFilterExpression"] for index in _UNIQUE]}
            self._taken = {key for doc in self._collection.find(holders, dict(UNIQUE_FIELDS)) for key in _keys(doc)}
        if clash := (new - old) & self._taken:
            raise DuplicateKeyError(f"E11000 duplicate key error: {clash.pop()}", DUPLICATE_KEY)
        self._taken -= old
        self._taken |= new


def _keys(doc: Doc) -> set[Hashable]:
    keys: set[Hashable] = set()
    for index in _UNIQUE:
        if filter_applies(index["partialFilterExpression"], doc):
            values = [doc.get(field) for field in index["key"]]
            keys.update(itertools.product([index["name"]], *(v if isinstance(v, list) else [v] for v in values)))
    return keys
