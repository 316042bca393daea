"""Counting jobs."""

from collections import Counter

from jobqueue.model.document import (
    ACTIVE,
    BULK,
    FAILED,
    LEASED,
    VISIBLE,
    WAITING,
    Doc,
)
from jobqueue.runtime.tasks import together
from jobqueue.store.ranges.view import Leased
from jobqueue.store.selection import SMALL, count_matching, index_for, spans_of, to_query
from jobqueue.store.store import Store

COUNTABLE = {"name": "$name", "status": "$status", "group": "$group", "error": "$error.type"}


async def count(store: Store, wanted: Doc, most: int | None = None) -> int:
    if not wanted and most is None:
        return (await summary(store)).total()
    leased = await Leased.read_for(store, wanted.get("status", []))
    if wanted.keys() == {"status"}:
        counts = await _count_spans(store, wanted["status"], leased, None if WAITING in wanted["status"] else most)
        return sum(counts[status] for status in wanted["status"])
    return await count_matching(store, to_query(wanted, leased), index_for(wanted), most)


async def count_by(store: Store, field: str, wanted: Doc) -> Counter[str | None]:
    async def tally(query: Doc, key: object, index: str | None) -> Counter[str | None]:
        pipeline = [{"$match": query}, {"$group": {"_id": key, "n": {"$sum": 1}}}]
        groups = await store.aggregate(pipeline, None, **({"hint": index} if index else {}))
        return Counter({None if group["_id"] is None else str(group["_id"]): group["n"] for group in groups})

    leased = await (Leased.read(store) if field == "status" else Leased.read_for(store, wanted.get("status", [])))
    query = to_query(wanted, leased)
    if field != "status" or not leased.ids:
        return await tally(query, COUNTABLE[field], index_for(wanted))
    shown = {"$cond": [{"$eq": ["$rev", BULK]}, ACTIVE, "$status"]}
    inside = await tally({**query, "_id": {"$in": leased.ids}}, shown, "_id_")
    return inside + await tally({**query, "_id": {"$nin": leased.ids}}, "$status", index_for(wanted))


async def summary(store: Store) -> Counter[str | None]:
    """Counts per status. On a large queue each is exact for its own instant."""
    if await store.call(store.jobs.estimated_document_count) <= SMALL:
        return await count_by(store, "status", {})
    return await _count_spans(store, list(VISIBLE), await Leased.read(store), None)


async def _count_spans(store: Store, statuses: list[str], leased: Leased, most: int | None) -> Counter[str | None]:
    if WAITING in statuses:
        statuses = list({*statuses, FAILED})
    spans = [
        (status, {**query, "status": status} if query.get("gate") == {"$in": LEASED} else query, index)
        for status in statuses
        for query, index in spans_of(status)
    ]
    if leased.ids and ACTIVE in statuses:
        # Apart, so that a job is counted once even while its lease is being written down.
        spans = [(s, {**q, "_id": {"$nin": leased.ids}} if s == ACTIVE else q, index) for s, q, index in spans]
        spans.append((ACTIVE, {"_id": {"$in": leased.ids}, **leased.with_status([ACTIVE])}, "_id_"))
    counts: Counter[str | None] = Counter()
    sizes = await together(*(count_matching(store, query, index, most) for _, query, index in spans))
    for (status, query, index), size in zip(spans, sizes, strict=True):
        if leased.ids and index == "claim":  # Reading the jobs is exact, and reading the index alone is fast.
            if size <= SMALL:
                size = await count_matching(store, {**query, "$nor": [leased.query]}, index)
            else:
                size -= await count_matching(store, leased.query, "_id_")
        counts[status] += size
    counts[WAITING] = max(counts[WAITING] - counts[FAILED], 0)
    return counts
