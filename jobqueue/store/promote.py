"""Moving jobs on when their time comes: a delay ends, or a condition is waived."""

import math
from collections.abc import Sequence

from jobqueue.model.change import Change
from jobqueue.model.document import BULK, BULK_FROM, QUEUED, READY, TIME, Doc
from jobqueue.model.gates import place
from jobqueue.store.schema import SLIM, starting_with
from jobqueue.store.settle import settle
from jobqueue.store.store import Store
from jobqueue.store.writes import apply

TIMED = (TIME, READY)
BOARDS = "boards"


async def earliest(store: Store, gates: Sequence[str], *, boards: bool = False) -> dict[str, float]:
    """The next deadline at each of these gates that has one. With `boards`, also `BOARDS` if there are range leases."""
    leased = {**starting_with("range"), "leases": {"$gt": {}}}
    as_a_gate = [{"$match": leased}, {"$project": {"_id": BOARDS, "first": {"$literal": {"at": 0}}}}]
    more = [{"$unionWith": {"coll": store.meta.name, "pipeline": as_a_gate}}] if boards else []  # Spares an idle call.
    match = {"gate": {"$in": gates}, "at": {"$gte": -math.inf}}
    firsts = await store.firsts("deadline", match, "gate", ("at",), *more)
    return {first["gate"]: first["at"] if isinstance(first["at"], int | float) else 0 for first in firsts}


async def overdue(
    store: Store, gates: Sequence[str], until: float, most: int, since: float = -math.inf, fields: Doc = SLIM
) -> list[Doc]:
    return await store.find(
        {"gate": {"$in": gates}, "at": {"$gte": since, "$lte": until}},
        fields,
        sort=[("at", 1), ("priority", 1), ("seq", 1)],
        limit=most,
        hint="deadline",
    )


async def promote(store: Store, since: float, most: int) -> float:
    """Move on up to `most` jobs whose deadlines lie between `since` and now. Returns the next deadline."""
    now = store.clock.now()

    def move_on(doc: Doc) -> Change | None:
        due = doc["gate"] in TIMED and doc["status"] in QUEUED and doc.get("at", math.inf) <= now
        if not due:
            return None
        change = place(doc, now)
        # Only as a job's first change, so that no stale write can take a later BULK for the one that it saw.
        if flood and "rev" not in doc and change.set["gate"] == READY and "at" not in change.set:
            change.set["rev"] = BULK
        return change

    docs = await overdue(store, TIMED, now, most, since)
    flood = len(docs) >= BULK_FROM
    last = docs[-1]["at"] if len(docs) == most else None
    moved = await apply(store, [doc for doc in docs if "group" not in doc], move_on, signed=flood)
    # In order, so that no job joins its group's line ahead of an earlier one.
    moved += await apply(store, [doc for doc in docs if "group" in doc], move_on, in_order=True)
    await settle(store, moved)
    if isinstance(last, int | float) and moved:
        return last
    return min((await earliest(store, TIMED)).values(), default=math.inf)
