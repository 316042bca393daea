"""Turning changes into as few update statements as possible. Each costs the server more than a job's update does."""

from typing import TypeAlias

import bson
from pymongo import UpdateMany

from jobqueue.model.change import Change
from jobqueue.model.document import BULK, LOG_ENTRIES, Doc, is_range_claim

Move: TypeAlias = tuple[Doc, Change]
Statement: TypeAlias = list[Move]  # Of jobs with one `rev`. The changes are equal, but for small results.

_START = ("started", "process_count")
_SMALL_RESULT = 8000  # A batch of these stays well under MongoDB's 16 MiB.
_RECENT = 4


def combine(moves: list[Move]) -> list[Statement]:
    statements: list[Statement] = []
    by_rev: dict[str, list[Statement]] = {}
    for move in moves:
        doc, change = move
        candidates = by_rev.setdefault(str(doc.get("rev")), [])
        for statement in candidates:
            if (other := statement[0][1]) is change or _go_together(other, change):
                statement.append(move)
                break
        else:
            statements.append([move])
            candidates[:] = [statements[-1], *candidates[: _RECENT - 1]]
    return statements


def _go_together(first: Change, second: Change) -> bool:
    # Payloads must be the same object, as 1, 1.0 and True are equal.
    if first.set.get("data") is not second.set.get("data"):
        return False
    if first.set.get("result") is second.set.get("result"):
        return first == second
    return (
        (first.unset, first.event) == (second.unset, second.event)
        and {**first.set, "result": None} == {**second.set, "result": None}
        and _only_sets_a_small_result(first)
        and _only_sets_a_small_result(second)
    )


def _only_sets_a_small_result(change: Change) -> bool:
    plain = "result" in change.set and change.log is None and not change.to_back
    return plain and len(bson.encode({"": change.set["result"]})) <= _SMALL_RESULT


def to_request(statement: Statement, extra: Doc, guard: Doc) -> UpdateMany:
    """`extra` is set besides the change, and `guard` must hold besides the `rev`."""
    first, change = statement[0]
    ids = [doc["_id"] for doc, _ in statement]
    query = {"_id": ids[0] if len(ids) == 1 else {"$in": ids}, "rev": {"$eq": first.get("rev")}, **guard}
    if is_range_claim(first):  # The claim may be in its lease alone. Then this write records the start too.
        query["rev"] = {"$in": [BULK, first["rev"]]}
        extra = {**{name: first[name] for name in _START if name in first and name not in change.set}, **extra}
    update = to_update(change, extra)
    result = change.set.get("result")
    if result is None or all(each.set["result"] is result for _, each in statement):
        return UpdateMany(query, update, hint="_id_")
    fields = {name: {"$literal": value} for name, value in update["$set"].items()}
    results = {"$literal": [each.set["result"] for _, each in statement]}
    fields["result"] = {"$arrayElemAt": [results, {"$indexOfArray": [{"$literal": ids}, "$_id"]}]}
    return UpdateMany(query, [{"$set": fields | dict.fromkeys(update.get("$unset", ()), "$$REMOVE")}], hint="_id_")


def to_update(change: Change, extra: Doc) -> Doc:
    update: Doc = {}
    if fields := {**change.set, **extra}:
        update["$set"] = fields
    if unset := {name: 1 for name in change.unset if name not in fields}:
        update["$unset"] = unset
    if change.log is not None:
        update["$push"] = {"log": {"$each": [change.log], "$slice": -LOG_ENTRIES}}
    if change.to_back:
        update["$currentDate"] = {"seq": {"$type": "timestamp"}}
    return update
