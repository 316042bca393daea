"""Counting jobs. Each is counted once, even while it changes state."""

from collections import Counter
from collections.abc import Sequence

from jobqueue.model.document import ACTIVE, BULK, COMPLETED, FAILED, LEASED, VISIBLE, WAITING, Doc
from jobqueue.runtime.tasks import together
from jobqueue.store import snapshot
from jobqueue.store.selection import SMALL, UNDER_LEASE, count_matching, own_spans, to_query
from jobqueue.store.snapshot import View
from jobqueue.store.store import Store

COUNTABLE = {"name": "$name", "status": "$status", "group": "$group", "error": "$error.type"}

# Of a job that a range lease names: BULK until that is written down, then its status while it is under a lease.
_RANGE_STATE = {"$cond": [{"$eq": ["$rev", BULK]}, BULK, {"$cond": [{"$in": ["$gate", LEASED]}, "$status", None]}]}


async def count(store: Store, wanted: Doc, most: int | None = None) -> int:
    if not wanted and most is None:
        return (await summary(store)).total()
    statuses = list(dict.fromkeys(wanted.get("status", ())))

    async def work(view: View) -> int:
        if wanted.keys() == {"status"} and view.may_use_spans(statuses):
            return (await _count_spans(view, statuses, most)).total()
        return await count_matching(store, to_query(wanted, view.leased), view.index_for(wanted), most, view.jobs)

    return await snapshot.read(store, work)


async def count_by(store: Store, field: str, wanted: Doc) -> Counter[str | None]:
    return await snapshot.read(store, lambda view: _count_by(view, field, wanted))


async def summary(store: Store) -> Counter[str | None]:
    """Counts per status."""

    async def work(view: View) -> Counter[str | None]:
        return await (_count_spans(view, VISIBLE, None) if view.frozen else _count_by(view, "status", {}))

    return await snapshot.read(store, work, frozen_above=SMALL)


async def _count_by(view: View, field: str, wanted: Doc) -> Counter[str | None]:
    query, index, leased = to_query(wanted, view.leased), view.index_for(wanted), view.leased.ids
    if field != "status" or not leased:
        return await _tally(view, query, index, COUNTABLE[field])
    shown = {"$cond": [{"$eq": ["$rev", BULK]}, ACTIVE, "$status"]}
    inside = await _tally(view, {**query, "_id": {"$in": leased}}, "_id_", shown)
    return inside + await _tally(view, {**query, "_id": {"$nin": leased}}, index, "$status")


async def _tally(view: View, query: Doc, index: str | None, key: object) -> Counter[str | None]:
    pipeline = [{"$match": query}, {"$group": {"_id": key, "n": {"$sum": 1}}}]
    groups = await view.store.aggregate(pipeline, view.jobs, hint=index)
    return Counter({None if group["_id"] is None else str(group["_id"]): group["n"] for group in groups})


async def _count_spans(view: View, statuses: Sequence[str], most: int | None) -> Counter[str | None]:
    """From index keys alone, but for the jobs under a lease, which can have any status."""
    store, leased, read = view.store, view.leased, set(statuses)
    if WAITING in read:
        read, most = read | {FAILED}, None
    spans = [(status, span) for status in read for span in own_spans(status)]
    under_lease, in_ranges, *sizes = await together(
        # Apart, so that a job is counted once even while its lease is being written down.
        _tally(view, {**UNDER_LEASE[0], "_id": {"$nin": leased.ids}}, UNDER_LEASE[1], "$status"),
        _tally(view, {"_id": {"$in": leased.ids}}, "_id_", _RANGE_STATE) if leased.ids else _nothing(),
        *(count_matching(store, query, index, most, view.jobs) for _, (query, index) in spans),
    )
    counts: Counter[str | None] = Counter()
    for (status, _), size in zip(spans, sizes, strict=True):
        counts[status] += size
    unwritten = in_ranges.pop(BULK, 0)
    under_lease += in_ranges
    counts[ACTIVE] = under_lease[ACTIVE] + unwritten
    counts[COMPLETED] += under_lease[COMPLETED]
    queued_retries = counts[FAILED] - under_lease[FAILED]
    counts[WAITING] = max(counts[WAITING] - queued_retries - unwritten, 0) + under_lease[WAITING]
    return Counter({status: counts[status] for status in statuses})


async def _nothing() -> Counter[str | None]:
    return Counter()
