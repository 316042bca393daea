"""Listing the next jobs as a range, and leasing slices of it."""

from dataclasses import dataclass

from bson import Timestamp
from pymongo import ReturnDocument
from pymongo.errors import DuplicateKeyError

from jobqueue.model.damage import damaged_fields
from jobqueue.model.document import BULK, RANGE_CLAIM, Doc
from jobqueue.store.floors import Accepts
from jobqueue.store.places import after
from jobqueue.store.ranges.board import ID_WIDTH, Board, Lease, Range, board_id, leases_on
from jobqueue.store.ranges.fence import close
from jobqueue.store.store import Store
from jobqueue.store.writes import apply

LISTED_AT_ONCE = 2000
MOST_LEASED = 40_000  # Each lease rewrites the board. A fleet that fills it this far claims job by job instead.
_LEFT = {"$subtract": ["$range.size", "$range.taken"]}


@dataclass(slots=True)
class Run:
    """BULK jobs of one priority that arrived in a row, so that no other job can come to sort between them."""

    ids: list[str]
    lanes: list[str]
    end: Timestamp

    @property
    def text(self) -> str:
        return " ".join(self.ids) + " "


async def next_run(store: Store, priority: float, start: Timestamp, accepts: Accepts) -> Run:
    fits = {
        "$and": [{"$eq": ["$rev", BULK]}, {"$eq": ["$priority", priority]}, {"$eq": [{"$type": "$lane"}, "string"]}]
    }
    gather = {"ids": {"$push": "$_id"}, "lanes": {"$addToSet": "$lane"}, "first": {"$min": "$seq"}}
    seqs: Doc = {"$gte": start}
    while True:
        pipeline: list[Doc] = [
            {"$match": {"seq": seqs}},
            {"$sort": {"seq": 1}},
            {"$limit": LISTED_AT_ONCE},
            {"$group": {"_id": fits, **gather, "last": {"$max": "$seq"}}},
        ]
        # At majority, as a job whose insert was rolled back would arrive again, and be listed twice.
        groups = {each["_id"]: each for each in await store.aggregate(pipeline, store.durable_jobs, hint="seq")}
        if True not in groups:
            return Run([], [], start)
        run = groups[True]
        if False in groups and groups[False]["first"] < run["last"]:
            seqs["$lt"] = groups[False]["first"]
        elif refused := [lane for lane in run["lanes"] if not accepts(lane)]:
            fits["$and"].append({"$not": {"$in": ["$lane", {"$literal": refused}]}})
        else:
            return Run(run["ids"], run["lanes"], after(run["last"]))


async def open_range(store: Store, board: Board, start: Timestamp, run: Run) -> Range | None:
    """None if someone has listed or fenced jobs since the board was read, which was before the run."""
    opened = Range(store.hub.stamp(), board.priority, run.lanes, run.end, len(run.ids))
    stored = {"id": opened.id, "from": start, "lanes": run.lanes, "ids": run.text, "size": opened.left, "taken": 0}
    unchanged, update = {"_id": board_id(board.priority), "end": board.end}, {"end": run.end, "range": stored}
    try:
        await store.call(lambda: store.meta.update_one(unchanged, {"$set": update}, upsert=True))
    except DuplicateKeyError:
        return None
    return opened


async def extend(store: Store, known: Range) -> None:
    """List the jobs that follow a range at its back, unless another worker does so first."""
    unchanged = {"_id": board_id(known.priority), "range.id": known.id, "end": known.end}
    run = await next_run(store, known.priority, known.end, set(known.lanes).__contains__)
    fields = {
        "end": run.end,
        "range.ids": {"$concat": [_next_ids(_LEFT), run.text]},
        "range.size": {"$add": [_LEFT, len(run.ids)]},
        "range.taken": 0,
    }
    if run.ids and (await store.call(lambda: store.meta.update_one(unchanged, [{"$set": fields}]))).matched_count:
        known.end, known.left = max(known.end, run.end), known.left + len(run.ids)


def _next_ids(count: object) -> Doc:
    return {"$substrBytes": ["$range.ids", {"$multiply": ["$range.taken", ID_WIDTH]}, {"$multiply": [count, ID_WIDTH]}]}


class Take:
    """One claim of up to `count` jobs from the front of a range. After an error, `jobs` can be called again."""

    def __init__(self, store: Store, known: Range, count: int, seconds: float, finished: list[Lease]) -> None:
        self.lease: Lease | None = None
        self._store = store
        self._range = known
        self._count = count
        self._seconds = seconds
        self.finished = finished
        self._sent = False

    async def jobs(self, token: str) -> list[Doc]:
        store = self._store
        if self.lease is None:
            board = await store.call(lambda: self._send(token))
            self.lease = next((lease for lease in leases_on(board) if lease.token == token), None)
            if self.lease is None:
                return []
        found = {doc["_id"]: doc for doc in await store.by_ids(self.lease.ids, None)}
        started, won, damaged = self.lease.start.set, [], []
        for job_id in self.lease.ids:
            doc = found.get(job_id, {})
            if doc.get("rev") != BULK and doc.get("token") != token:
                continue
            if damaged_fields(doc):
                damaged.append(doc)
                continue
            if doc["rev"] == BULK:  # Otherwise the lease is written down already, and a verb may have followed.
                doc.update(started)
            won.append(doc)
        await apply(store, damaged, lambda _: None)
        if store.hub.wants("events"):
            for doc in won:
                store.hub.emit("active", doc["_id"])
        return won

    async def _send(self, token: str) -> Doc:
        store, known = self._store, self._range
        if self._sent:
            # A lost request may yet arrive, and would take other jobs than a repeat. Ending the range settles it.
            known.left = 0
            return await close(store, known.priority, known.end, known.end)
        self._sent, now = True, store.clock.now()
        mine = f"leases.{token}"
        lease = {"ids": _next_ids(self._count), "started": now, "at": now + self._seconds}
        fields = {
            mine: {**lease, "rev": RANGE_CLAIM + store.hub.stamp()},
            "range.taken": {"$min": [{"$add": ["$range.taken", self._count]}, "$range.size"]},
            **{f"leases.{each.token}": "$$REMOVE" for each in self.finished},
        }
        board = await store.meta.find_one_and_update(
            {"_id": board_id(known.priority), "range.id": known.id, "$expr": {"$lt": ["$range.taken", "$range.size"]}},
            [{"$set": fields}],
            {mine: 1, "end": 1, "left": _LEFT, "bytes": {"$bsonSize": "$leases"}},
            return_document=ReturnDocument.AFTER,
        )
        if board is None:
            known.left = 0
            return {}
        known.end = max(known.end, board["end"])
        known.left = board["left"] if board["bytes"] < 2 * MOST_LEASED * ID_WIDTH else 0
        return board
