"""Since when the queue has known of each `on_cancel`, and the jobs that are waiting for theirs."""

import math
from collections.abc import Mapping

from jobqueue.model import hooks
from jobqueue.model.document import CLOSED, ENDED, SUSPECT_AFTER, Doc
from jobqueue.store import schema
from jobqueue.store.statements import Move
from jobqueue.store.store import BATCH, Store
from jobqueue.store.writes import plan, write

_PREFIX = "hook:"


async def known_since(store: Store) -> dict[str, float]:
    """By job name, or `ANY_NAME`."""
    docs = await store.find(schema.starting_with("hook"), source=store.meta)
    return {doc["_id"].removeprefix(_PREFIX): doc["since"] for doc in docs}


async def register(store: Store, declared: Mapping[str, float]) -> None:
    """Record when hooks were declared, unless they were known earlier."""
    known = await known_since(store)
    if not known and (earlier := await _names_whose_hook_has_run(store)):
        # Unless another worker has recorded a hook meanwhile, and closed those jobs itself.
        known = await known_since(store)
        declared = declared if known else {**declared, **dict.fromkeys(earlier, 0.0)}
    for name, since in sorted(declared.items(), key=lambda item: item[1]):
        if since < known.get(name, math.inf):
            await _lower(store, _PREFIX + name, since)


async def _names_whose_hook_has_run(store: Store) -> list[str]:
    """A queue that was stored before hooks were recorded shows in this way which ones it had."""
    pipeline: list[Doc] = [{"$match": {"gate": CLOSED, "at": {"$gte": 0}}}, {"$group": {"_id": "$name"}}]
    return [group["_id"] or hooks.ANY_NAME for group in await store.aggregate(pipeline, hint="deadline")]


async def _lower(store: Store, key: str, since: float) -> None:
    await store.call(lambda: store.meta.update_one({"_id": key}, {"$min": {"since": since}}, upsert=True))


async def next_owed(store: Store, lanes: Doc, most: int, with_suspects: bool) -> tuple[list[Doc], bool]:
    """Jobs whose hook can run now, in the lanes that a condition selects, and whether to look again at once."""
    query = {"gate": ENDED, "lane": lanes, "hook_at": {"$not": {"$gt": store.clock.now()}}}
    if not with_suspects:
        query["deaths"] = {"$not": {"$gte": SUSPECT_AFTER}}
    if not (docs := await store.find(query, limit=most, hint="claim")):
        return [], False
    if skipped := {doc["_id"] for doc, _ in await unowed(store, docs)}:
        # There may be months of them, so they leave the index in large batches.
        await write(store, await unowed(store, await store.find(query, schema.SLIM, limit=BATCH, hint="claim")))
    return [doc for doc in docs if doc["_id"] not in skipped], True


async def unowed(store: Store, docs: list[Doc]) -> list[Move]:
    """The moves that close those of these ended jobs that no hook is owed."""
    known, now = await known_since(store), store.clock.now()
    return plan(store, docs, lambda doc: None if hooks.is_owed(doc, known) else hooks.close(doc, now))
