"""Stored schedules."""

from jobqueue.model.document import LAST_INSTANT, Doc
from jobqueue.model.durations import LONGEST
from jobqueue.store import schema
from jobqueue.store.revisions import revise
from jobqueue.store.store import Store

PREFIX = "schedule:"

# A deleted schedule stays for a while with this timing, so that a late write finds its `rev` changed.
_NEVER = {"cron": None, "every": LONGEST + 1.0, "tz": "UTC"}  # No user can give this, and release 0.2 can show it.
_TOMBSTONE = {"timing": _NEVER, "next": LAST_INSTANT, "catch_up": "none", "overlap": False, "options": {}}
_TOMBSTONE_KEPT = 3600.0


async def save(store: Store, schedule_id: str, timing: Doc, first_tick: float, fields: Doc) -> Doc:
    """Store a schedule. Its next tick moves only if its timing changes."""
    await store.prepare()
    key, retimed = PREFIX + schedule_id, {**fields, "timing": timing, "next": first_tick}
    _, stored = await revise(store, key, lambda doc: fields if doc.get("timing") == timing else retimed)
    store.hub.publish("meta", key)
    return stored


async def delete(store: Store, schedule_id: str) -> bool:
    if not store.prepared and await store.format() is None:
        return False
    before, _ = await revise(store, PREFIX + schedule_id, lambda _: {**_TOMBSTONE, "deleted": store.clock.now()})
    return bool(before) and before.get("timing") != _NEVER


async def drop_tombstones(store: Store) -> None:
    old = {
        **schema.starting_with("schedule"),
        "timing": _NEVER,
        "deleted": {"$lt": store.clock.now() - _TOMBSTONE_KEPT},
    }
    await store.call(lambda: store.meta.delete_many(old))


async def read_all(store: Store) -> list[Doc]:
    live = {**schema.starting_with("schedule"), "timing": {"$ne": _NEVER}}
    return await store.find(live, {"revs": 0}, store.meta, sort=[("_id", 1)])


async def advance(store: Store, schedule: Doc, next_tick: float) -> None:
    unchanged = {name: schedule[name] for name in ("_id", "timing", "next")}
    await store.call(lambda: store.meta.update_one(unchanged, {"$set": {"next": next_tick}}))
