"""Changing a meta document under its `rev`, so that a resent write can never land after a later one."""

from collections.abc import Callable

from pymongo.errors import DuplicateKeyError

from jobqueue.model.document import Doc
from jobqueue.store.store import Store

_REMEMBERED = 20


async def revise(store: Store, key: str, change: Callable[[Doc], Doc], event: str = "") -> tuple[Doc, Doc]:
    """Set the fields that `change` gives for the document, empty if there is none. Returns it before and after."""
    rev = f"{event}::{store.hub.stamp()}"
    before: Doc = {}

    async def attempt() -> Doc | None:
        nonlocal before
        doc = await store.meta.find_one({"_id": key}) or {}
        if rev in doc.get("revs", ()):
            # The reply was lost, not the write. A write that changes nothing waits until a majority holds it.
            await store.meta.update_one({"_id": key, "rev": rev}, {"$set": {"rev": rev}})
            return doc
        before = doc
        fields = {**change(doc), "rev": rev, "revs": [*doc.get("revs", ()), rev][-_REMEMBERED:]}
        try:
            await store.meta.update_one({"_id": key, "rev": doc.get("rev")}, {"$set": fields}, upsert=True)
        except DuplicateKeyError:
            return None
        return {"_id": key, **doc, **fields}

    while (after := await store.call(attempt)) is None:
        pass
    return before, after
