"""Dependencies: a child checks its parents, and a parent that changes has its children check again."""

import asyncio

from jobqueue.model.change import Change
from jobqueue.model.dependencies import react
from jobqueue.model.document import COMPLETED, KEY, LINE, PARENTS, READY, TIME, UNSUCCESSFUL, Doc, shown_status
from jobqueue.store.statements import Move
from jobqueue.store.store import REPLICATION_PAUSE, Store
from jobqueue.store.writes import plan, write

_FIELDS = dict.fromkeys(
    ("status", "outcome", "linked", "rev", "lane", "priority", "seq"), 1
)  # A fence needs its place.
_PAST_PARENTS = (TIME, KEY, LINE, READY)
_LINK = Change({"linked": True})


async def check(store: Store, children: list[Doc]) -> tuple[list[Move], list[Doc]]:
    """Returns the children's moves, and the children that must be checked once more."""
    ids = list(dict.fromkeys(each for child in children for each in child.get("parents", ()) if type(each) is str))
    parents = {doc["_id"]: doc for doc in await store.by_ids(ids, _FIELDS) if "status" in doc}
    statuses = {job_id: shown_status(doc) for job_id, doc in parents.items()}
    now = store.clock.now()
    moves = plan(store, children, lambda child: react(child, statuses, now))

    # `awaits` was stored before this read. So a parent that is linked, and still as read, will find its child.
    moving = {doc["_id"] for doc, _ in moves}
    watching = [child for child in children if child["_id"] not in moving and child["awaits"] in parents]
    unlinked = {child["awaits"] for child in watching if "linked" not in parents[child["awaits"]]}
    await write(store, [(parents[job_id], _LINK) for job_id in unlinked])
    unsure = [child for child in watching if "linked" not in parents[child["awaits"]]]

    passing = [child for child, change in moves if change.set.get("gate") in _PAST_PARENTS]
    relied_on = list({each: None for child in passing for each in child["parents"] if each in parents})
    durable = {doc["_id"]: doc for doc in await store.by_ids(relied_on, _FIELDS, store.durable_jobs) if "status" in doc}
    if lagging := {each for each in relied_on if each not in durable or shown_status(durable[each]) != statuses[each]}:
        early = {child["_id"]: child for child in passing if not lagging.isdisjoint(child["parents"])}
        await asyncio.sleep(REPLICATION_PAUSE)
        return [move for move in moves if move[0]["_id"] not in early], [*unsure, *early.values()]
    return moves, unsure


def affected_children(docs: list[Doc]) -> list[Doc]:
    """Queries for the children that must check again, given these jobs' present statuses."""
    completed: list[str] = []
    failed: list[str] = []
    unfinished: list[str] = []
    for doc in docs:
        status = shown_status(doc)
        if status in UNSUCCESSFUL:
            failed.append(doc["_id"])
        elif "linked" in doc:
            (completed if status == COMPLETED else unfinished).append(doc["_id"])
    cancelled_or_watching = [{"on_parent_failure": {"$ne": "run"}}, {"awaits": {"$in": failed}}]
    conditions: list[tuple[list[str], Doc]] = [
        (completed, {"awaits": {"$in": completed}}),
        (failed, {"gate": PARENTS, "$or": cancelled_or_watching}),
        (unfinished, {"awaits": {"$in": unfinished}, "orphan": True}),
    ]
    return [{"parents": {"$in": ids}, **condition} for ids, condition in conditions if ids]
