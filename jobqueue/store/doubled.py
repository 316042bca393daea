"""Leaving each lock with one holder, so that its unique index can be built.

A dump of a live queue reads jobs at different instants, and writes that meet no index are not refused.
"""

import logging
from collections.abc import Callable

from jobqueue.model import attempts
from jobqueue.model.change import Change
from jobqueue.model.document import LINE, READY, Doc
from jobqueue.model.gates import GROUP_FIELDS
from jobqueue.model.outcomes import Outcome
from jobqueue.store.keys import FREE_KEY
from jobqueue.store.schema import LOCK_INDEXES
from jobqueue.store.store import BATCH, SCAN_TIMEOUT, Store
from jobqueue.store.writes import apply

log = logging.getLogger("jobqueue")


def _leave_group(doc: Doc, now: float) -> Change:
    if doc["gate"] == READY:
        return Change({"gate": LINE, "at": 0, "todo": True}, ("holds", "offered"))
    return Change({"todo": True}, GROUP_FIELDS)  # It joins the line again when it is next due.


def _leave_solo(doc: Doc, now: float) -> Change:
    return Change({}, ("solo",)) if "token" in doc else attempts.supersede(doc, Outcome("cancelled"), now)


# For each lock: the order in which its first holder keeps it, and what becomes of the others.
_REMEDIES: dict[str, tuple[Doc, Callable[[Doc, float], Change]]] = {
    "holds": ({"idle": 1, "priority": 1, "seq": 1}, _leave_group),
    "key": ({"key_until": 1, "seq": 1}, lambda doc, now: FREE_KEY),
    "solo": ({"seq": -1}, _leave_solo),
    "seats": ({"started": -1}, lambda doc, now: Change({}, ("seats",))),  # It still counts against the limit.
}


async def free_doubled_locks(store: Store) -> None:
    for index in LOCK_INDEXES:
        await _free(store, index.document)


async def _free(store: Store, index: Doc) -> None:
    lock = index["name"]
    order, give_up = _REMEDIES[lock]
    idle = {"$eq": [{"$ifNull": ["$token", None]}, None]}
    pipeline: list[Doc] = [
        {"$match": index["partialFilterExpression"]},
        {"$project": {**dict.fromkeys([*index["key"], *order], 1), "idle": idle}},
        {"$unwind": f"${lock}"},
        {"$sort": {**order, "_id": 1}},
        {"$group": {"_id": {name: f"${name}" for name in index["key"]}, "ids": {"$push": "$_id"}}},
        {"$match": {"ids.1": {"$exists": True}}},
    ]
    doubled = await store.aggregate(pipeline, timeout=SCAN_TIMEOUT)
    ids, now = [job_id for each in doubled for job_id in each["ids"][1:]], store.clock.now()
    for start in range(0, len(ids), BATCH):
        docs = await store.by_ids(ids[start : start + BATCH])
        await apply(store, docs, lambda doc: give_up(doc, now) if lock in doc else None)
    if ids:
        log.warning("%d jobs of the queue %r shared a %r lock with another, and gave it up", len(ids), store.name, lock)
