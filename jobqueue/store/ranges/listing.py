"""Listing the next jobs on a board, as a new range or at the back of one."""

from dataclasses import dataclass

from bson import Timestamp
from pymongo.errors import DuplicateKeyError

from jobqueue.model.document import BULK, Doc
from jobqueue.store.floors import Accepts
from jobqueue.store.places import after
from jobqueue.store.ranges.board import ID_WIDTH, Board, Range, board_id, next_ids
from jobqueue.store.store import Store

LISTED_AT_ONCE = 2000


@dataclass(slots=True)
class Run:
    """BULK jobs of one priority that arrived in a row, so that no stored job can come to sort between them."""

    ids: list[str]
    lanes: list[str]
    start: Timestamp
    end: Timestamp

    @property
    def text(self) -> str:
        return " ".join(self.ids) + " "

    @property
    def without_holes(self) -> Doc:
        return {"holes": {"$not": {"$elemMatch": {"$gte": self.start, "$lt": self.end}}}}


async def next_run(store: Store, priority: float, start: Timestamp, accepts: Accepts, holes: list[Timestamp]) -> Run:
    fits: list[Doc] = [
        {"$eq": ["$rev", BULK]},
        {"$eq": ["$priority", priority]},
        {"$eq": [{"$type": "$lane"}, "string"]},
    ]
    gather = {"ids": {"$push": "$_id"}, "lanes": {"$addToSet": "$lane"}, "first": {"$min": "$seq"}}
    seqs: Doc = {"$gte": start}
    if ahead := [hole for hole in holes if hole >= start]:
        seqs["$lt"] = min(ahead)
    while True:
        pipeline: list[Doc] = [
            {"$match": {"seq": seqs}},
            {"$sort": {"seq": 1}},
            {"$limit": LISTED_AT_ONCE},
            {"$group": {"_id": {"$and": fits}, **gather, "last": {"$max": "$seq"}}},
        ]
        # At majority, as a job whose insert was rolled back would arrive again, and be listed twice.
        groups = {each["_id"]: each for each in await store.aggregate(pipeline, store.durable_jobs, hint="seq")}
        run = groups.get(True)
        if run is None or not all(type(job_id) is str and len(job_id) == ID_WIDTH - 1 for job_id in run["ids"]):
            return Run([], [], start, start)
        if False in groups and groups[False]["first"] < run["last"]:
            seqs["$lt"] = groups[False]["first"]
        elif refused := [lane for lane in run["lanes"] if not accepts(lane)]:
            fits.append({"$not": {"$in": ["$lane", {"$literal": refused}]}})
        else:
            return Run(run["ids"], run["lanes"], start, after(run["last"]))


async def open_range(store: Store, board: Board, run: Run) -> Range | None:
    """None if someone has listed or fenced jobs since the board was read, which was before the run."""
    opened = Range(store.hub.stamp(), board.priority, run.lanes, run.end, len(run.ids))
    stored = {"id": opened.id, "from": run.start, "lanes": run.lanes, "ids": run.text, "size": opened.left, "taken": 0}
    unchanged = {"_id": board_id(board.priority), "end": board.end, **run.without_holes}
    update = {"$set": {"end": run.end, "range": stored}, "$pull": {"holes": {"$lt": run.start}}}
    try:
        await store.call(lambda: store.meta.update_one(unchanged, update, upsert=True))
    except DuplicateKeyError:
        return None
    return opened


async def extend(store: Store, known: Range) -> None:
    """List the jobs that follow a range at its back, unless another worker does so first."""
    run = await next_run(store, known.priority, known.end, set(known.lanes).__contains__, [])
    unchanged = {"_id": board_id(known.priority), "range.id": known.id, "end": run.start, **run.without_holes}
    left = {"$subtract": ["$range.size", "$range.taken"]}
    fields = {
        "end": run.end,
        "range.ids": {"$concat": [next_ids(left), {"$literal": run.text}]},
        "range.size": {"$add": [left, len(run.ids)]},
        "range.taken": 0,
    }
    if run.ids:
        result = await store.call(lambda: store.meta.update_one(unchanged, [{"$set": fields}]))
        if result.matched_count and known.end < run.end:  # Or a later lease has told of it already.
            known.end, known.left = run.end, known.left + len(run.ids)
