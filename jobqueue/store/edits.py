"""Applying a rule to every job that a filter selects, stored or in memory, in flat memory."""

import functools
import time
from collections.abc import Callable

from jobqueue.model import verbs
from jobqueue.model.change import Change
from jobqueue.model.damage import damaged_fields
from jobqueue.model.document import GONE, VISIBLE, Doc
from jobqueue.store import queries
from jobqueue.store.backend import Backend
from jobqueue.store.keys import clear_the_way
from jobqueue.store.schema import SLIM
from jobqueue.store.settle import settle
from jobqueue.store.store import BATCH
from jobqueue.store.writes import apply

TimedRule = Callable[[Doc, float], Change | None]
Progress = Callable[[int], object]


async def edit(
    backend: Backend, wanted: Doc, rule: TimedRule, on_progress: Progress | None = None, *, takes_keys: bool = False
) -> int:
    """Returns how many jobs changed, and tells `on_progress` the count so far after each batch."""
    memory, statuses = backend.hub.memory, wanted.get("status", VISIBLE)

    def at(now: float) -> Callable[[Doc], Change | None]:
        # A job that changed since it was selected must still have a status that the caller asked for.
        return lambda doc: rule(doc, now) if doc["status"] in statuses else None

    count = len(memory.apply([doc["_id"] for doc in reversed(memory.find(wanted))], at(time.time())))
    if "ids" in wanted:
        wanted = {**wanted, "ids": [job_id for job_id in wanted["ids"] if job_id not in memory]}
        if not wanted["ids"]:
            return count
    store = await backend.store()
    if not statuses:
        return count
    now = store.clock.now()
    async for docs in queries.batches(store, wanted):
        if docs:
            await store.prepare()
            if takes_keys:
                docs = await clear_the_way(store, docs)
            # A damaged job is set aside first, and the rule then meets it as users have seen it.
            changed = await apply(store, [doc for doc in docs if damaged_fields(doc)], lambda _: None)
            changed += await apply(store, docs, at(now), signed=True)
            await settle(store, changed)
            count += len({doc["_id"] for doc in changed})
            if on_progress is not None:
                on_progress(count)
    return count


async def remove(backend: Backend, wanted: Doc, on_progress: Progress | None) -> int:
    """Jobs that are named also go if their retention has hidden them. Those count only if that frees a key."""
    count = await edit(backend, wanted, verbs.remove, on_progress)
    if wanted.keys() != {"ids"}:
        return count
    memory = backend.hub.memory
    memory.apply(wanted["ids"], lambda doc: verbs.remove(doc, time.time()))
    stored = [job_id for job_id in dict.fromkeys(wanted["ids"]) if job_id not in memory]
    for start in range(0, len(stored), BATCH):
        store = await backend.store()
        query = {"_id": {"$in": stored[start : start + BATCH]}, "status": GONE, "removed": None}
        hidden = await store.find(query, SLIM, hint="_id_")
        keyed = {doc["_id"] for doc in hidden if "key" in doc}
        changed = await apply(store, hidden, functools.partial(verbs.remove, now=store.clock.now()), signed=True)
        await settle(store, changed)
        count += sum(doc["_id"] in keyed for doc in changed)
    return count
