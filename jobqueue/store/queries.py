"""Listing and counting jobs. Filter values reach MongoDB as values only."""

import math
import re
from collections import Counter
from collections.abc import AsyncIterator

from jobqueue.model.document import (
    ACTIVE,
    BULK,
    COMPLETED,
    DONE,
    FAILED,
    GONE,
    HELD_BACK,
    LEASED,
    READY,
    VISIBLE,
    WAITING,
    Doc,
)
from jobqueue.runtime.tasks import together
from jobqueue.store.ranges.board import read_leases
from jobqueue.store.ranges.fence import write_down
from jobqueue.store.ranges.view import NONE_LEASED, Leased, as_they_stand
from jobqueue.store.schema import LISTED_STATUSES, SLIM
from jobqueue.store.store import BATCH, Store

COUNTABLE = {"name": "$name", "status": "$status", "group": "$group", "error": "$error.type"}

_SMALL = 20_000  # Up to this many jobs, reading them all takes a few hundredths of a second.
_ANY_DEADLINE = {"$gte": -math.inf}


def to_query(wanted: Doc, leased: Leased = NONE_LEASED) -> Doc:
    """A validated filter as a query. `model.filters.matches` is its twin for jobs in memory."""
    parts: list[Doc] = [leased.with_status(wanted["status"]) if "status" in wanted else {"status": {"$ne": GONE}}]
    for name, value in wanted.items():
        match name:
            case "status":
                pass
            case "ids":
                parts.append({"_id": {"$in": value}})
            case "name" | "group":
                parts.append({name: value})
            case "tags" | "any_tags":
                parts.append({"tags": {"$all" if name == "tags" else "$in": value}})
            case "error":
                parts.append({"$or": [{f"error.{part}": {"$regex": re.escape(value)}} for part in ("type", "message")]})
            case "error_type":
                parts.append({"error.type": value})
            case "data":
                parts += [{f"data.{path}": _equal_to(each)} for path, each in value.items()]
            case _:
                field, side = name.split("_")
                parts.append({field: {"$lt" if side == "before" else "$gt": value}})
    return {"$and": parts}


def _equal_to(value: object) -> Doc:
    # Plain equality would also match a missing field for None, and any list that holds the value.
    exact: Doc = {"$type": "null"} if value is None else {"$eq": value}
    return exact if isinstance(value, list) else {**exact, "$not": {"$type": "array"}}


def _index_for(wanted: Doc) -> str | None:
    """An index that ends in `seq` and narrows the filter. Left to itself, the planner may scan the whole queue."""
    for name, index in (("ids", "_id_"), ("group", "group"), ("tags", "tags"), ("any_tags", "tags")):
        if name in wanted:
            return index
    if set(wanted.get("status", VISIBLE)) <= set(LISTED_STATUSES):
        return "status"
    return "name" if "name" in wanted else None


def _ranges(status: str) -> list[tuple[Doc, str]]:
    """Index ranges that together hold every job of a status. A waiting job's also hold the failed."""
    leased = ({"gate": {"$in": LEASED}, "at": _ANY_DEADLINE}, "deadline")
    if status == ACTIVE:
        return [leased]
    if status == COMPLETED:
        return [({"gate": DONE, "at": _ANY_DEADLINE}, "deadline")]
    if status == WAITING:
        return [
            ({"gate": READY}, "claim"),
            *(({"gate": g, "at": _ANY_DEADLINE}, "deadline") for g in HELD_BACK),
            leased,
        ]
    return [({"status": status}, "status")]


async def _count(store: Store, query: Doc, index: str | None, most: int | None = None) -> int:
    options: Doc = {"hint": index} if index else {}
    if most:
        options["limit"] = most
    # The count command reads index keys faster than an aggregation does.
    reply = await store.call(lambda: store.database.command("count", store.jobs.name, query=query, **options))
    return int(reply["n"])


async def _narrow_ranges(store: Store, wanted: Doc, leased: Leased) -> list[tuple[Doc, str]] | None:
    """The ranges of the wanted statuses, if they hold few jobs: reading those beats a scan of all."""
    if "status" not in wanted or _index_for(wanted) not in (None, "name"):
        return None
    ranges = list({repr(each): each for status in wanted["status"] for each in _ranges(status)}.values())
    if leased.ids and ACTIVE in wanted["status"]:
        ranges.append(({"_id": {"$in": leased.ids}}, "_id_"))
    sizes = await together(*(_count(store, query, index, _SMALL) for query, index in ranges))
    return ranges if sum(sizes) < _SMALL else None


async def get(store: Store, job_id: str) -> list[Doc]:
    return await as_they_stand(store, await store.by_ids([job_id], None))


async def page(store: Store, wanted: Doc, limit: int, before: object = None) -> list[Doc]:
    """The newest jobs that arrived before the `seq` given."""
    leased = await Leased.read(store)
    query = to_query(wanted, leased)
    if before is not None:
        query["seq"] = {"$lt": before}
    newest = [("seq", -1)]
    ranges = await _narrow_ranges(store, wanted, leased)
    if ranges is None:
        return leased.show(await store.find(query, sort=newest, limit=limit, hint=_index_for(wanted) or "seq"))
    found = await together(
        *(store.find({**query, **within}, {"seq": 1}, sort=newest, limit=limit, hint=index) for within, index in ranges)
    )
    order = {doc["_id"]: doc["seq"] for docs in found for doc in docs if "seq" in doc}
    ids = sorted(order, key=order.__getitem__, reverse=True)[:limit]
    return leased.show(await store.find({"_id": {"$in": ids}, **query}, sort=newest, hint="_id_"))


async def batches(store: Store, wanted: Doc) -> AsyncIterator[list[Doc]]:
    """Every matching job without its payloads, oldest first, so that one that moves to the back is not missed."""
    if ACTIVE in (statuses := wanted.get("status", ())) and WAITING not in statuses:
        await write_down(store, await read_leases(store))  # The callers are about to change these jobs.
    if "ids" in wanted:
        ids = list(dict.fromkeys(wanted["ids"]))
        for start in range(0, len(ids), BATCH):
            yield await store.find(to_query({**wanted, "ids": ids[start : start + BATCH]}), SLIM, hint="_id_")
        return
    query = to_query(wanted)
    while True:
        docs = await store.find(query, SLIM, sort=[("seq", 1)], limit=BATCH, hint=_index_for(wanted) or "seq")
        last = docs[-1].get("seq") if len(docs) == BATCH else None
        yield docs
        if last is None:
            return
        query["seq"] = {"$gt": last}


async def count(store: Store, wanted: Doc, most: int | None = None) -> int:
    if not wanted and most is None:
        return (await summary(store)).total()
    leased = await Leased.read_for(store, wanted.get("status", []))
    if wanted.keys() == {"status"}:
        counts = await _count_ranges(store, wanted["status"], leased, None if WAITING in wanted["status"] else most)
        return sum(counts[status] for status in wanted["status"])
    return await _count(store, to_query(wanted, leased), _index_for(wanted), most)


async def count_by(store: Store, field: str, wanted: Doc) -> Counter[str | None]:
    async def tally(query: Doc, key: object, index: str | None) -> Counter[str | None]:
        pipeline = [{"$match": query}, {"$group": {"_id": key, "n": {"$sum": 1}}}]
        groups = await store.aggregate(pipeline, None, **({"hint": index} if index else {}))
        return Counter({None if group["_id"] is None else str(group["_id"]): group["n"] for group in groups})

    leased = await (Leased.read(store) if field == "status" else Leased.read_for(store, wanted.get("status", [])))
    query = to_query(wanted, leased)
    if field != "status" or not leased.ids:
        return await tally(query, COUNTABLE[field], _index_for(wanted))
    shown = {"$cond": [{"$eq": ["$rev", BULK]}, ACTIVE, "$status"]}
    inside = await tally({**query, "_id": {"$in": leased.ids}}, shown, "_id_")
    return inside + await tally({**query, "_id": {"$nin": leased.ids}}, "$status", _index_for(wanted))


async def summary(store: Store) -> Counter[str | None]:
    """Counts per status. On a large queue each is exact for its own instant."""
    if await store.call(store.jobs.estimated_document_count) <= _SMALL:
        return await count_by(store, "status", {})
    return await _count_ranges(store, list(VISIBLE), await Leased.read(store), None)


async def _count_ranges(store: Store, statuses: list[str], leased: Leased, most: int | None) -> Counter[str | None]:
    if WAITING in statuses:
        statuses = list({*statuses, FAILED})
    ranges = [
        (status, {**query, "status": status} if query.get("gate") == {"$in": LEASED} else query, index)
        for status in statuses
        for query, index in _ranges(status)
    ]
    if leased.ids and ACTIVE in statuses:
        # Apart, so that a job is counted once even while its lease is being written down.
        ranges = [(s, {**q, "_id": {"$nin": leased.ids}} if s == ACTIVE else q, index) for s, q, index in ranges]
        ranges.append((ACTIVE, {"_id": {"$in": leased.ids}, **leased.with_status([ACTIVE])}, "_id_"))
    counts: Counter[str | None] = Counter()
    sizes = await together(*(_count(store, query, index, most) for _, query, index in ranges))
    for (status, query, index), size in zip(ranges, sizes, strict=True):
        if leased.ids and index == "claim":  # Reading the jobs is exact, and reading the index alone is fast.
            if size <= _SMALL:
                size = await _count(store, {**query, "$nor": [leased.query]}, index)
            else:
                size -= await _count(store, leased.query, "_id_")
        counts[status] += size
    counts[WAITING] = max(counts[WAITING] - counts[FAILED], 0)
    return counts


async def dependants(store: Store, job_id: str, limit: int) -> list[Doc]:
    return await store.find({"parents": job_id, "status": {"$in": VISIBLE}}, limit=limit, hint="parents")


async def parents_of(store: Store, doc: Doc) -> list[Doc]:
    """In the order named, hidden ones too."""
    ids = doc.get("parents", [])
    found = {parent["_id"]: parent for parent in await store.by_ids(list(dict.fromkeys(ids)), None)}
    return [found[job_id] for job_id in ids if job_id in found]
