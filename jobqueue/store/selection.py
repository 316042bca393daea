"""From a filter to a query and an index. Filter values reach MongoDB as values only."""

import math
import re

from pymongo.asynchronous.collection import AsyncCollection

from jobqueue.model.document import (
    ACTIVE,
    COMPLETED,
    DONE,
    GONE,
    HELD_BACK,
    LEASED,
    READY,
    VISIBLE,
    WAITING,
    Doc,
)
from jobqueue.store.ranges.view import NONE_LEASED, Leased
from jobqueue.store.schema import LISTED_STATUSES
from jobqueue.store.store import Store

SMALL = 20_000  # Up to this many jobs, reading them all takes a few hundredths of a second.
_ANY_DEADLINE = {"$gte": -math.inf}
UNDER_LEASE = ({"gate": {"$in": LEASED}, "at": _ANY_DEADLINE}, "deadline")  # Jobs here can have any status.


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


def index_for(wanted: Doc) -> str | None:
    """An index that ends in `seq` and narrows the filter. Left to itself, the planner may scan the whole queue."""
    for name, index in (("ids", "_id_"), ("group", "group"), ("tags", "tags"), ("any_tags", "tags")):
        if name in wanted:
            return index
    if set(wanted.get("status", VISIBLE)) <= set(LISTED_STATUSES):
        return "status"
    return "name" if "name" in wanted else None


def own_spans(status: str) -> list[tuple[Doc, str]]:
    """Spans of indexes with the jobs of a status, bar some `UNDER_LEASE`. A waiting job's also hold the failed."""
    if status == ACTIVE:
        return []
    if status == COMPLETED:
        return [({"gate": DONE, "at": _ANY_DEADLINE}, "deadline")]
    if status == WAITING:
        return [({"gate": READY}, "claim"), *(({"gate": g, "at": _ANY_DEADLINE}, "deadline") for g in HELD_BACK)]
    return [({"status": status}, "status")]


async def count_matching(
    store: Store, query: Doc, index: str | None, most: int | None, source: AsyncCollection[Doc]
) -> int:
    if source is not store.jobs:  # Only an aggregation can read a snapshot.
        limit: list[Doc] = [{"$limit": most}] if most else []
        counted = await store.aggregate([{"$match": query}, *limit, {"$count": "n"}], source, hint=index)
        return sum(each["n"] for each in counted)
    options: Doc = {"query": query, "limit": most} if most else {"query": query}
    # The count command reads index keys faster than an aggregation does.
    reply = await store.hinted(index, lambda hint: store.database.command("count", store.jobs.name, **options, **hint))
    return int(reply["n"])
