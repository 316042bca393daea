"""Keeping jobs out of ranges, so that the `rev` of each tells whether it has been claimed."""

from collections import defaultdict
from collections.abc import Iterable

from bson import Timestamp
from pymongo import ReturnDocument
from pymongo.errors import DuplicateKeyError

from jobqueue.model.document import BULK, Doc
from jobqueue.store.places import FIRST, after, is_placed
from jobqueue.store.ranges.board import board_id, leases_on
from jobqueue.store.ranges.leases import write_down
from jobqueue.store.store import BATCH, Store

_MOST_HOLES = 100


def needs_fence(store: Store, doc: Doc) -> bool:
    return doc.get("rev") == BULK and is_placed(doc) and doc["seq"] >= store.fenced.get(doc["priority"], FIRST)


async def fence(store: Store, docs: Iterable[Doc], *, at_the_front: bool = False) -> None:
    """A few jobs from further back leave holes, so that the backlog before them can still be leased."""
    unfenced: dict[float, list[Timestamp]] = defaultdict(list)
    for doc in docs:
        if needs_fence(store, doc):
            unfenced[doc["priority"]].append(doc["seq"])
    for priority, seqs in unfenced.items():
        in_holes = (not at_the_front and len(seqs) <= _MOST_HOLES) and (
            await _leave_holes(store, priority, seqs)
            or (await _drop_old_holes(store, priority) and await _leave_holes(store, priority, seqs))
        )
        if not in_holes:
            await _fence_up_to(store, priority, max(seqs))


async def _leave_holes(store: Store, priority: float, seqs: list[Timestamp]) -> bool:
    """False if there is no room, or one of the jobs may be listed already."""
    unlisted = {"_id": board_id(priority), "end": {"$not": {"$gt": min(seqs)}}}
    query = {**unlisted, f"holes.{_MOST_HOLES - len(seqs)}": {"$exists": False}}
    try:
        await store.call(lambda: store.meta.update_one(query, {"$addToSet": {"holes": {"$each": seqs}}}, upsert=True))
    except DuplicateKeyError:
        return False
    return True


async def _drop_old_holes(store: Store, priority: float) -> bool:
    """A job that has changed needs no hole: no lease takes it, even if it is listed. Returns whether any went."""
    board = {"_id": board_id(priority)}
    holes = {seq for doc in await store.find(board, {"holes": 1}, store.durable_meta) for seq in doc.get("holes", ())}
    bulk = {"seq": {"$in": list(holes)}, "rev": BULK}
    if old := holes - {doc["seq"] for doc in await store.find(bulk, {"seq": 1}, store.durable_jobs, hint="seq")}:
        await store.call(lambda: store.meta.update_one(board, {"$pullAll": {"holes": list(old)}}))
    return bool(old)


async def _fence_up_to(store: Store, priority: float, seq: Timestamp) -> None:
    # The next jobs are fenced too, so that a worker that takes a few at a time seldom comes here.
    following: list[Doc] = [{"$match": {"seq": {"$gte": seq}}}, {"$sort": {"seq": 1}}, {"$limit": BATCH}]
    found = await store.aggregate([*following, {"$group": {"_id": None, "seq": {"$max": "$seq"}}}], hint="seq")
    board = await store.call(lambda: close(store, priority, seq, after(found[0]["seq"] if found else seq)))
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
