"""Looking for damaged jobs that no index would ever bring up."""

from jobqueue.model.damage import damaged_fields
from jobqueue.model.document import LINE
from jobqueue.store.groups import advance
from jobqueue.store.schedules import drop_tombstones
from jobqueue.store.schema import SLIM
from jobqueue.store.settle import settle
from jobqueue.store.store import Store
from jobqueue.store.writes import apply

SLICE = 2000


async def audit(store: Store, after: str) -> tuple[int, str]:
    """Check one slice of the queue. Returns how many were set aside, and where to go on, or "" at the end."""
    await drop_tombstones(store)
    docs = await store.find({"_id": {"$gt": after}}, SLIM, sort=[("_id", 1)], limit=SLICE, hint="_id_")
    if docs:
        store.setup.run_soon()  # No query names the index of the seats, so none would notice that it has gone.
    damaged = [doc for doc in docs if damaged_fields(doc)]
    changed = await apply(store, damaged, lambda _: None)
    await settle(store, changed)
    # A group whose holder was deleted or renamed by hand has nobody left to advance it.
    lines = {doc["group"] for doc in docs if doc.get("gate") == LINE and not damaged_fields(doc)}
    await settle(store, await advance(store, lines))
    return len(changed), docs[-1]["_id"] if len(docs) == SLICE else ""
