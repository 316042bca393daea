"""Putting leases on their jobs, and keeping jobs out of ranges so that they can be changed one by one."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from bson import Timestamp
from pymongo import ReturnDocument, UpdateMany

from jobqueue.model.document import BULK, Doc
from jobqueue.store.places import FIRST, after, is_placed
from jobqueue.store.ranges.board import Lease, board_id, leases_on, read_leases
from jobqueue.store.statements import to_update
from jobqueue.store.store import BATCH, Store


def needs_fence(store: Store, doc: Doc) -> bool:
    return doc.get("rev") == BULK and is_placed(doc) and doc["seq"] >= store.fenced.get(doc["priority"], FIRST)


async def fence(store: Store, docs: Iterable[Doc]) -> None:
    """After this, the `rev` of each of these jobs tells whether it has been claimed."""
    last: dict[float, Timestamp] = {}
    for doc in docs:
        if needs_fence(store, doc):
            last[doc["priority"]] = max(doc["seq"], last.get(doc["priority"], FIRST))
    for priority, seq in last.items():
        # The next jobs are fenced too, so that a worker that takes a few at a time seldom comes here.
        following: list[Doc] = [{"$match": {"seq": {"$gte": seq}}}, {"$sort": {"seq": 1}}, {"$limit": BATCH}]
        found = await store.aggregate([*following, {"$group": {"_id": None, "seq": {"$max": "$seq"}}}], hint="seq")
        end = after(found[0]["seq"] if found else seq)
        board = await store.call(lambda: close(store, priority, seq, end))  # noqa: B023
        await write_down(store, leases_on(board))
        store.fenced[priority] = board["range"]["from"] if "range" in board else board["end"]


async def close(store: Store, priority: float, seq: Timestamp, end: Timestamp) -> Doc:
    """Have no job up to `seq` leased from now on. If the board must move its end for that, it moves to `end`."""
    fields = {
        "range": {"$cond": [{"$gt": ["$range.from", seq]}, "$range", "$$REMOVE"]},
        "end": {"$cond": [{"$gt": ["$end", seq]}, "$end", end]},
    }
    board = await store.meta.find_one_and_update(
        {"_id": board_id(priority)},
        [{"$set": fields}],
        {"range.ids": 0},
        upsert=True,
        return_document=ReturnDocument.AFTER,
    )
    assert board is not None
    return board


async def write_down(store: Store, leases: Collection[Lease], timeout: float | None = None) -> None:
    if leases:
        claims = [UpdateMany({"_id": {"$in": each.ids}, "rev": BULK}, to_update(each.start, {})) for each in leases]
        await store.call(lambda: store.jobs.bulk_write(claims, ordered=False), timeout)
    for lease in leases:
        lease.written = True


async def write_down_once(store: Store, lease: Lease) -> None:
    """For a lease's handlers, which may all want it at once."""
    async with lease.writing:
        if not lease.written:
            await write_down(store, [lease])


async def forget(store: Store, leases: Iterable[Lease]) -> None:
    """Drop leases none of whose jobs is BULK any more."""
    paths: dict[str, Doc] = defaultdict(dict)
    for lease in leases:
        paths[lease.board][f"leases.{lease.token}"] = 1
    if requests := [UpdateMany({"_id": board}, {"$unset": unset}) for board, unset in paths.items()]:
        await store.call(lambda: store.meta.bulk_write(requests, ordered=False))


async def take_over(store: Store) -> bool:
    """Write down the leases that their workers have left, so that their jobs stall. Returns whether there are any."""
    leases, now = await read_leases(store), store.clock.now()
    # A live worker writes its lease down after a third of it.
    if left := [lease for lease in leases if (lease.started + lease.at) / 2 <= now]:
        await write_down(store, left)
        # A worker whose reply was lost learns from the lease which jobs it holds.
        jobs = await store.by_ids([job_id for lease in left for job_id in lease.ids], {"token": 1})
        held = {str(doc.get("token")) for doc in jobs}
        await forget(store, [lease for lease in left if lease.token not in held])
    return bool(leases)
