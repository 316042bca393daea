"""Refusing a server or a collection on which the queue would go wrong without an error."""

import contextlib
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pymongo.errors import BulkWriteError

from jobqueue.model.document import Doc
from jobqueue.model.errors import InvalidConfig
from jobqueue.store.schema import ARRIVAL

if TYPE_CHECKING:
    from jobqueue.store.store import Store

_PROBE_KEPT = 300

# Only byte order puts capitals first. Unlike listing the collection's options, this needs no further privilege.
COLLATION_PROBE: list[Doc] = [
    {"$match": {"_id": ""}},
    {"$facet": {"none": [{"$limit": 1}]}},  # Makes one document out of none.
    {"$project": {"collated": {"$lt": ["a", "B"]}}},
]


async def refuse_collation(store: "Store") -> None:
    """A collation changes which ids, keys and names are equal, and what a range of ids holds."""
    for collection in (store.jobs, store.meta):
        if any(doc["collated"] for doc in await store.aggregate(COLLATION_PROBE, collection)):
            raise InvalidConfig(
                f"the collection {collection.name} has a default collation, and the queue must compare text exactly: "
                "create it without one, or drop it and let the queue create it"
            )


async def refuse_unfilled_timestamps(store: "Store") -> None:
    """The order of jobs, and every walk through them, rests on the server's filling in `seq`."""
    # It expires, as a producer may not delete.
    expires = datetime.fromtimestamp(store.clock.now() + _PROBE_KEPT, UTC)
    probe = {"_id": f"probe:{store.hub.stamp()}", "seq": ARRIVAL, "expires": expires}
    with contextlib.suppress(BulkWriteError):  # Resent.
        await store.call(lambda: store.meta.insert_many([probe]))
    if any(doc["seq"] == ARRIVAL for doc in await store.find({"_id": probe["_id"]}, source=store.meta)):
        raise InvalidConfig(
            f"the server at {store.hosts} stores an empty timestamp unchanged, so jobs would have no order: the queue "
            "needs MongoDB itself, not a compatible server such as FerretDB or DocumentDB"
        )
