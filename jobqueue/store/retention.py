"""Hiding jobs whose retention has ended, and deleting those that nothing needs any more."""

import math
from collections.abc import Awaitable, Callable, Sequence

from pymongo import DeleteMany

from jobqueue.model.change import Change
from jobqueue.model.document import CLOSED, DONE, ENDED, GONE, GONE_KEPT, RESTING, Doc
from jobqueue.model.gates import hide
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import together
from jobqueue.store.promote import overdue
from jobqueue.store.settle import settle
from jobqueue.store.store import Store
from jobqueue.store.writes import apply

TICK_KEPT = 86400.0  # A tick's id must outlast any worker that could still insert it.
_SWEEP_BATCH = 2000
_SWEEP_FOR = 1.0  # Then the reviewer looks for stalled jobs again.


async def sweep(store: Store, deadlines: dict[str, float]) -> tuple[int, int, bool]:
    """Work for a moment from each gate's first deadline. Returns the hidden, the deleted, and whether more are due."""
    (hidden, more_to_hide), (deleted, more_to_delete) = await together(
        _in_batches(store, (DONE, ENDED, CLOSED), deadlines, _expire), _in_batches(store, (GONE,), deadlines, _purge)
    )
    return hidden, deleted, more_to_hide or more_to_delete


async def _in_batches(
    store: Store,
    gates: Sequence[str],
    deadlines: dict[str, float],
    work: Callable[[Store, list[Doc], float], Awaitable[int]],
) -> tuple[int, bool]:
    # Each batch resumes where the last ended, as a scan from the head would cross all that was removed.
    since, count = min(deadlines.get(gate, math.inf) for gate in gates), 0
    until = monotonic() + _SWEEP_FOR
    while since <= (now := store.clock.now()):
        if monotonic() > until:
            return count, True
        docs = await overdue(store, gates, now, _SWEEP_BATCH, since)
        last = docs[-1]["at"] if len(docs) == _SWEEP_BATCH else None
        since = last if isinstance(last, int | float) else math.inf
        count += await work(store, docs, now) if docs else 0
    return count, False


async def _expire(store: Store, docs: list[Doc], now: float) -> int:

    def rule(doc: Doc) -> Change | None:
        expired = doc["gate"] in RESTING and doc["gate"] != GONE and doc["at"] <= now
        return hide(doc, now) if expired else None

    return len(await apply(store, docs, rule))


async def _purge(store: Store, docs: list[Doc], now: float) -> int:
    await settle(store, docs)
    ids = [doc["_id"] for doc in docs]
    children = {"parents": {"$in": ids}, "gate": {"$ne": GONE}}
    pipeline: list[Doc] = [
        {"$match": children},
        {"$unwind": "$parents"},
        {"$match": children},
        {"$group": {"_id": "$parents"}},
    ]
    needed = {group["_id"] for group in await store.aggregate(pipeline, hint="parents")}

    def keep(doc: Doc) -> Change | None:
        until = max(doc.get("key_until", 0), doc["created"] + TICK_KEPT if "scheduled_for" in doc else 0)
        if doc["_id"] in needed:
            until = max(until, now + 10 * GONE_KEPT)
        return Change({"at": until}) if until > now else None

    await apply(store, docs, keep)
    unneeded = DeleteMany({"_id": {"$in": ids}, "gate": GONE, "at": {"$lte": now}, "todo": None}, hint="_id_")
    result = await store.call(lambda: store.jobs.bulk_write([unneeded]))
    return result.deleted_count
