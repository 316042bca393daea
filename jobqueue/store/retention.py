"""Hiding jobs whose retention has ended, and deleting those that nothing needs any more.

This must keep up with a queue at full speed, so only the jobs that need a decision are read whole.
"""

import math
from collections.abc import Awaitable, Callable, Sequence

from pymongo import DeleteMany

from jobqueue.model.change import Change
from jobqueue.model.document import CLOSED, COMPLETED, DONE, ENDED, GONE, GONE_KEPT, Doc, option
from jobqueue.model.gates import PRIVATE, hide
from jobqueue.model.hooks import KEPT_PAST_RETENTION, is_owed
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import together
from jobqueue.store import hooks
from jobqueue.store.promote import overdue
from jobqueue.store.settle import settle
from jobqueue.store.store import Store
from jobqueue.store.writes import apply, plan, write, write_where

TICK_KEPT = 86400.0  # A tick's id must outlast any worker that could still insert it.
_ADD_LASTS_AT_MOST = 3600.0  # MongoDB ends a transaction after a minute, unless it is set up otherwise.
_SWEEP_BATCH = 2000
_PART = 500
_SWEEP_FOR = 1.0  # Then the counts so far are reported.
_REASONS_TO_KEEP = ("todo", "key_until", "scheduled_for", "needed_until")
_OUTLINE = dict.fromkeys(("at", "gate", "status", *_REASONS_TO_KEEP), True)


async def sweep(store: Store, deadlines: dict[str, float]) -> tuple[int, int, bool]:
    """Work for a moment from each gate's first deadline. Returns the hidden, the deleted, and whether more are due."""
    (hidden, more_to_hide), (deleted, more_to_delete) = await together(
        _in_batches(store, (DONE, ENDED, CLOSED), deadlines, _expire), _in_batches(store, (GONE,), deadlines, _purge)
    )
    return hidden, deleted, more_to_hide or more_to_delete


async def keep_for_children(store: Store, ids: list[str]) -> None:
    """Have these jobs outlast an add that names them as parents, which the pruner cannot see until it commits."""
    needed = {"$max": {"needed_until": store.clock.now() + _ADD_LASTS_AT_MOST}}
    await store.call(lambda: store.jobs.update_many({"_id": {"$in": ids}}, needed, hint="_id_"))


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
        outlines = await overdue(store, gates, now, _SWEEP_BATCH, since, _OUTLINE)
        last = outlines[-1]["at"] if len(outlines) == _SWEEP_BATCH else None
        since = last if isinstance(last, int | float) else math.inf
        # Side by side: on a saturated server, one connection gets too small a share to keep up with the workers.
        parts = (outlines[start : start + _PART] for start in range(0, len(outlines), _PART))
        count += sum(await together(*(work(store, part, now) for part in parts)))
    return count, False


async def _expire(store: Store, outlines: list[Doc], now: float) -> int:
    completed = {"gate": DONE, "status": COMPLETED}
    plain = {doc["_id"] for doc in outlines if completed.items() <= doc.items()}
    due = {"_id": {"$in": list(plain)}, **completed, "at": {"$lte": now}, **store.clock.deadline_has_passed}
    count = await write_where(store, due, hide(completed, now), "_id_") if plain else 0

    docs = await store.by_ids([doc["_id"] for doc in outlines if doc["_id"] not in plain])
    known_since = await hooks.known_since(store) if any(doc.get("gate") == ENDED for doc in docs) else {}
    visible = {doc["_id"] for doc in docs if doc.get("status") != GONE}

    def rule(doc: Doc) -> Change | None:
        if doc["gate"] not in (DONE, ENDED, CLOSED) or doc["at"] > now:
            return None
        change = hide(doc, now)
        until = doc.get("finished", 0) + option(doc, "retention") + KEPT_PAST_RETENTION
        return (
            Change({**change.set, "gate": ENDED, "at": until}) if until > now and is_owed(doc, known_since) else change
        )

    written = await write(store, plan(store, docs, rule), guard=store.clock.deadline_has_passed)
    return count + sum(doc["_id"] in visible for doc in written.done)


async def _purge(store: Store, outlines: list[Doc], now: float) -> int:
    ids = [doc["_id"] for doc in outlines]
    await settle(store, await store.by_ids([doc["_id"] for doc in outlines if "todo" in doc]))
    children = {"parents": {"$in": ids}, "gate": {"$ne": GONE}}
    pipeline: list[Doc] = [
        {"$match": children},
        {"$unwind": "$parents"},
        {"$match": children},
        {"$group": {"_id": "$parents"}},
    ]
    needed = {group["_id"] for group in await store.aggregate(pipeline, hint="parents")}

    def keep(doc: Doc) -> Change | None:
        if doc["_id"] in needed or doc.get("needed_until", 0) > now:
            return Change({"at": now + 10 * GONE_KEPT}, PRIVATE)
        until = max(doc.get("key_until", 0), doc["created"] + TICK_KEPT if "scheduled_for" in doc else 0)
        return Change({"at": until}, (*PRIVATE, "result", "error")) if until > now else None

    doubtful = [doc["_id"] for doc in outlines if doc["_id"] in needed or not doc.keys().isdisjoint(_REASONS_TO_KEEP)]
    await apply(store, await store.by_ids(doubtful), keep)
    due = {"at": {"$lte": now}, "needed_until": {"$not": {"$gt": now}}, **store.clock.deadline_has_passed}
    unneeded = DeleteMany({"_id": {"$in": ids}, "gate": GONE, "todo": None, **due}, hint="_id_")
    result = await store.call(lambda: store.jobs.bulk_write([unneeded]))
    return result.deleted_count
