"""Waking jobs that wait for something that has already happened.

A dump of a live queue can hold a job from before its turn came, beside the job ahead of it from after it had passed the
turn on. Neither owes a follow-up, so nothing else would move the first.
"""

from collections.abc import Sequence

from jobqueue.model.document import KEY, LINE, PARENTS, UNFINISHED, Doc
from jobqueue.model.errors import DatabaseRefused
from jobqueue.store import failures
from jobqueue.store.store import BATCH, SCAN_TIMEOUT, Store
from jobqueue.store.writes import mark_todo

_CHECKED = "checked"


async def wake_after_restore(store: Store) -> None:
    """Once for each collection, as a restore makes a new one. An account that cannot tell does it each time."""
    checked = {"_id": _CHECKED, "collection": await _collection_id(store)}
    if checked["collection"] and await store.find(checked, source=store.meta):
        return
    heads = await store.firsts("line", {"line": True}, "group", ("_id", "gate"), timeout=SCAN_TIMEOUT)
    await _wake(store, [head["_id"] for head in heads if head.get("gate") == LINE])
    await _wake(store, await _values_at(store, KEY, "_id"))
    awaited = await _values_at(store, PARENTS, "awaits")
    for start in range(0, len(awaited), BATCH):
        some = awaited[start : start + BATCH]
        will_tell = {"_id": {"$in": some}, "status": {"$in": UNFINISHED}, "linked": True}
        if silent := list(set(some) - {doc["_id"] for doc in await store.find(will_tell, {"_id": 1}, hint="_id_")}):
            children = {"parents": {"$in": silent}, "awaits": {"$in": silent}, "gate": PARENTS}
            await _wake(store, [doc["_id"] for doc in await store.find(children, {"_id": 1}, hint="parents")])
    if checked["collection"]:
        update = {"$set": {"collection": checked["collection"]}}
        await store.call(lambda: store.meta.update_one({"_id": _CHECKED}, update, upsert=True))


async def _collection_id(store: Store) -> object:
    try:
        reply = await store.call(lambda: store.database.command("listCollections", filter={"name": store.jobs.name}))
    except DatabaseRefused as error:
        if error.code != failures.UNAUTHORIZED:
            raise
        return None
    return next((each["info"].get("uuid") for each in reply["cursor"]["firstBatch"]), None)


async def _values_at(store: Store, gate: str, field: str) -> list[str]:
    pipeline: list[Doc] = [{"$match": {"gate": gate, "at": {"$gte": 0}}}, {"$group": {"_id": f"${field}"}}]
    groups = await store.aggregate(pipeline, hint="deadline", timeout=SCAN_TIMEOUT)
    return [group["_id"] for group in groups if type(group["_id"]) is str]


async def _wake(store: Store, ids: Sequence[str]) -> None:
    for start in range(0, len(ids), BATCH):
        still_waiting = {"_id": {"$in": ids[start : start + BATCH]}, "gate": {"$in": [PARENTS, KEY, LINE]}}
        await mark_todo(store, still_waiting, "_id_")
