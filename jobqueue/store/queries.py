"""Reading and listing jobs."""

from collections.abc import AsyncIterator

from jobqueue.model.document import (
    ACTIVE,
    VISIBLE,
    WAITING,
    Doc,
)
from jobqueue.runtime.tasks import together
from jobqueue.store import snapshot
from jobqueue.store.ranges.leases import write_down_all
from jobqueue.store.ranges.view import as_they_stand
from jobqueue.store.schema import SLIM
from jobqueue.store.selection import SMALL, UNDER_LEASE, count_matching, index_for, own_spans, to_query
from jobqueue.store.snapshot import View
from jobqueue.store.store import BATCH, Store

_OUTLINES = 10_000


async def _narrow_spans(view: View, wanted: Doc) -> list[tuple[Doc, str]] | None:
    """The spans of the wanted statuses, if they hold few jobs: reading those beats a scan of all."""
    if "status" not in wanted or index_for(wanted) not in (None, "name") or not view.may_use_spans(wanted["status"]):
        return None
    spans = [UNDER_LEASE, *(span for status in set(wanted["status"]) for span in own_spans(status))]
    if view.leased.ids and ACTIVE in wanted["status"]:
        spans.append(({"_id": {"$in": view.leased.ids}}, "_id_"))
    sizes = await together(*(count_matching(view.store, query, index, SMALL, view.jobs) for query, index in spans))
    return spans if sum(sizes) < SMALL else None


async def get(store: Store, job_id: str) -> list[Doc]:
    return await as_they_stand(store, await store.by_ids([job_id], None))


async def page(store: Store, wanted: Doc, limit: int, before: object = None) -> list[Doc]:
    """The newest jobs that arrived before the `seq` given."""
    if "status" in wanted:
        return await snapshot.read(store, lambda view: _page(view, wanted, limit, before))
    return await _page(await View.live(store), wanted, limit, before)


async def _page(view: View, wanted: Doc, limit: int, before: object) -> list[Doc]:
    query = to_query(wanted, view.leased)
    if before is not None:
        query["seq"] = {"$lt": before}

    async def newest(within: Doc, index: str, projection: Doc | None = None) -> list[Doc]:
        options: Doc = {"sort": [("seq", -1)], "limit": limit, "hint": index}
        return await view.store.find({**query, **within}, projection, view.jobs, **options)

    spans = await _narrow_spans(view, wanted)
    if spans is None:
        return view.leased.show(await newest({}, view.index_for(wanted) or "seq"))
    found = await together(*(newest(within, index, {"seq": 1}) for within, index in spans))
    order = {doc["_id"]: doc["seq"] for docs in found for doc in docs if "seq" in doc}
    ids = sorted(order, key=order.__getitem__, reverse=True)[:limit]
    return view.leased.show(await newest({"_id": {"$in": ids}}, "_id_"))


async def batches(store: Store, wanted: Doc) -> AsyncIterator[list[Doc]]:
    """Every matching job without its payloads, oldest first, so that one that moves to the back is not missed."""
    if ACTIVE in (statuses := wanted.get("status", ())) and WAITING not in statuses:
        await write_down_all(store)  # The callers are about to change these jobs.
    if "ids" in wanted:
        ids = list(dict.fromkeys(wanted["ids"]))
        for start in range(0, len(ids), BATCH):
            yield await store.find(to_query({**wanted, "ids": ids[start : start + BATCH]}), SLIM, hint="_id_")
        return
    query = to_query(wanted)
    while True:
        docs = await store.find(query, SLIM, sort=[("seq", 1)], limit=BATCH, hint=index_for(wanted) or "seq")
        last = docs[-1].get("seq") if len(docs) == BATCH else None
        yield docs
        if last is None:
            return
        query["seq"] = {"$gt": last}


async def outlines(store: Store, wanted: Doc) -> AsyncIterator[list[Doc]]:
    """The status and the starts of every matching job, oldest first. Unlike `batches`, this writes nothing."""
    fields = dict.fromkeys(("status", "process_count", "seq", "rev"), True)
    onward: Doc = {}
    while True:
        leased = (await View.live(store)).leased
        query = to_query(wanted, leased) | onward
        docs = await store.find(query, fields, sort=[("seq", 1)], limit=_OUTLINES, hint=index_for(wanted) or "seq")
        yield leased.show(docs)
        if len(docs) < _OUTLINES or "seq" not in docs[-1]:
            return
        onward = {"seq": {"$gt": docs[-1]["seq"]}}


async def dependants(store: Store, job_id: str, limit: int) -> list[Doc]:
    return await store.find({"parents": job_id, "status": {"$in": VISIBLE}}, limit=limit, hint="parents")


async def parents_of(store: Store, doc: Doc) -> list[Doc]:
    """In the order named, hidden ones too."""
    ids = doc.get("parents", [])
    parents = await as_they_stand(store, await store.by_ids(list(dict.fromkeys(ids)), None))
    found = {parent["_id"]: parent for parent in parents}
    return [found[job_id] for job_id in ids if job_id in found]
