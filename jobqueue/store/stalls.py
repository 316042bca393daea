"""Taking jobs back from workers whose leases have ended."""

import re
from collections import defaultdict

from pymongo import UpdateMany

from jobqueue.model import attempts, deaths
from jobqueue.model.document import LEASED, Doc
from jobqueue.store.settle import settle
from jobqueue.store.store import Store
from jobqueue.store.writes import plan, write


async def note_company(store: Store, stalled: list[Doc]) -> None:
    """Mark every job of a worker that held several. Their leases end one by one, and the last would look alone."""
    unmarked = [doc for doc in stalled if isinstance(doc.get("token"), str) and deaths.was_alone(doc)]
    if not (workers := {deaths.worker_of(doc["token"]) for doc in unmarked}):
        return
    theirs = {"$regex": f"^({'|'.join(map(re.escape, workers))}):"}
    held = await store.find(
        {"gate": {"$in": LEASED}, "at": {"$gte": 0}, "token": theirs}, {"token": 1, "beside": 1}, hint="deadline"
    )
    jobs_of: dict[str, set[str]] = defaultdict(set)
    for doc in (*held, *unmarked):
        jobs_of[deaths.worker_of(doc["token"])].add(doc["_id"])
    by_token: dict[str, list[str]] = defaultdict(list)
    for doc in held:
        if len(jobs_of[deaths.worker_of(doc["token"])]) > 1:
            by_token[doc["token"]].append(doc["_id"])
    marks = [UpdateMany({"_id": {"$in": ids}, "token": t}, {"$set": {"beside": t}}) for t, ids in by_token.items()]
    if marks:
        await store.call(lambda: store.jobs.bulk_write(marks, ordered=False))
    # Another reviewer may have marked a job, and reset the rest, since this one read it.
    marked = {*by_token, *(doc["token"] for doc in held if not deaths.was_alone(doc))}
    for doc in unmarked:
        if doc["token"] in marked:
            doc["beside"] = doc["token"]


async def reset(store: Store, docs: list[Doc], ended_by: float) -> list[Doc]:
    """The guard lets a renewal or this write win, never both."""
    now = store.clock.now()
    guard = {"at": {"$lte": ended_by}, **store.clock.deadline_has_passed}
    written = await write(store, plan(store, docs, lambda doc: deaths.stall(doc, now)), guard=guard)
    moves = [(doc, attempts.supersede(doc, deaths.STALLED, now)) for doc in written.collided]
    changed = written.done + (await write(store, moves, guard=guard)).done
    await settle(store, changed)
    return changed
