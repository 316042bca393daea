"""The one place that changes a job's state.

Every write is guarded by the `rev` that its rule saw, and leaves a new one. So a write is safe to
resend, a rule never acts on a stale job, and equal changes to jobs of one `rev` share a statement.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jobqueue.model.change import Change, Rule
from jobqueue.model.damage import damaged_fields, set_aside
from jobqueue.model.document import BULK, Doc
from jobqueue.model.errors import DatabaseRefused, InvalidJob
from jobqueue.store import failures
from jobqueue.store.bulk import Refusals
from jobqueue.store.ranges.fence import fence
from jobqueue.store.statements import Move, Statement, combine, to_request, to_update
from jobqueue.store.store import Store

log = logging.getLogger("jobqueue")


@dataclass(slots=True)
class Written:
    done: list[Doc] = field(default_factory=list)  # The given documents, changed in place.
    missed: list[Doc] = field(default_factory=list)  # Fresh copies of those that someone else changed first.
    collided: list[Doc] = field(default_factory=list)  # The given documents, where a lock was taken.


async def apply(
    store: Store,
    docs: list[Doc],
    rule: Rule,
    *,
    on_collision: Rule | None = None,
    in_order: bool = False,
    signed: bool = False,
) -> list[Doc]:
    """Write what a rule says of each job, asking again about any that changed meanwhile. Returns the changed."""
    changed: list[Doc] = []
    while docs:
        written = await write(store, plan(store, docs, rule), in_order=in_order, signed=signed)
        changed += written.done
        if on_collision is not None:
            changed += await apply(store, written.collided, on_collision)
        docs = written.missed
    return changed


def plan(store: Store, docs: Iterable[Doc], rule: Rule, *, checked: bool = False) -> list[Move]:
    """Ask a rule about each job. One that makes no sense is set aside, so that it holds up no other."""
    moves = []
    for doc in docs:
        try:
            change = rule(doc) if checked or not damaged_fields(doc) else _set_aside(store, doc)
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            if isinstance(error, InvalidJob):
                raise
            change = _set_aside(store, doc, error)
        if change is not None:
            moves.append((doc, change))
    return moves


async def write(
    store: Store,
    moves: list[Move],
    *,
    guard: Doc | None = None,
    in_order: bool = False,
    signed: bool = False,
    may_share: bool = False,
) -> Written:
    """With `signed`, the jobs keep a mark of this write, by which it is known even once others have followed it."""
    if not moves:
        return Written()
    stamp = store.hub.stamp()
    for _, change in moves if signed else ():
        change.set["edit"] = stamp
    with store.hub.writing():
        if bulk := [doc for doc, _ in moves if doc.get("rev") == BULK]:
            await fence(store, bulk)
        return await _write(store, moves, stamp, guard, in_order, may_share)


async def _write(
    store: Store, moves: list[Move], stamp: str, guard: Doc | None, in_order: bool, may_share: bool
) -> Written:
    statements = [[move] for move in moves] if in_order else combine(moves)
    matched, errors = await _send(store, statements, stamp, guard, ordered=in_order, may_share=may_share)
    if errors and (in_order or len(statements) < len(moves)):
        # A refusal stops its statement midway, without naming the job. What was written now misses.
        statements = [[move] for move in moves]
        matched, errors = False, (await _send(store, statements, stamp, guard))[1]

    written, refused = Written(), []
    if not matched:
        fresh = {doc["_id"]: doc for doc in await store.by_ids([doc["_id"] for doc, _ in moves])}
        for index, error in errors.items():
            ((doc, change),) = statements[index]
            fresh.pop(doc["_id"], None)
            if error["code"] == failures.DUPLICATE_KEY:
                written.collided.append(doc)
            else:
                refused.append((doc, change, error))
        mine = {
            job_id for job_id, doc in fresh.items() if str(doc.get("rev")).endswith(stamp) or doc.get("edit") == stamp
        }
        written.missed = [doc for job_id, doc in fresh.items() if job_id not in mine]
        statements = [[move for move in statement if move[0]["_id"] in mine] for statement in statements]

    announce = store.hub.wants("events")
    for statement in filter(None, statements):
        rev = _rev(statement[0][1], stamp)
        for doc, change in statement:
            change.apply(doc)
            doc["rev"] = rev
            written.done.append(doc)
            if announce and change.event:
                store.hub.emit(change.event, doc["_id"])
    store.hub.publish("jobs", written.done)
    for doc, change, error in refused:
        written.missed += await _after_refusal(store, doc, change, error)
    return written


async def clear_todo(store: Store, docs: list[Doc]) -> list[Doc]:
    """Mark follow-ups as paid. Returns fresh copies of the jobs that changed and may owe more."""
    if not docs:
        return []
    paid = Change({}, ("todo",))
    matched, _ = await _send(store, combine([(doc, paid) for doc in docs]), None)
    if matched:
        return []
    return [doc for doc in await store.by_ids([doc["_id"] for doc in docs]) if "todo" in doc]


async def mark_todo(store: Store, query: Doc, index: str) -> bool:
    """Have the matching jobs settled again. Returns whether there are any."""
    return bool(await write_where(store, query, Change({"todo": True}), index))


async def write_where(store: Store, query: Doc, change: Change, index: str) -> int:
    """Change jobs unread, where the query says all that the rule would. Returns how many matched."""
    update = to_update(change, {"rev": _rev(change, store.hub.stamp())})
    return (await store.hinted(index, lambda hint: store.jobs.update_many(query, update, **hint))).matched_count


def _rev(change: Change, stamp: str) -> str:
    # Change streams filter on this one field: by event, by gate and by the process that wrote it.
    return change.set.get("rev") or f"{change.event}:{change.set.get('gate', '')}:{stamp}"


async def _send(
    store: Store, statements: list[Statement], stamp: str | None, guard: Doc | None = None, **how: bool
) -> tuple[bool, Refusals]:
    requests = [to_request(each, {"rev": _rev(each[0][1], stamp)} if stamp else {}, guard or {}) for each in statements]
    return await store.bulk.send(requests, sum(map(len, statements)), **how)


async def _after_refusal(store: Store, doc: Doc, change: Change, error: Mapping[str, Any]) -> list[Doc]:
    if error["code"] in failures.TOO_LARGE and "data" in change.set:
        raise InvalidJob(f"this data would take the job {doc['_id']} past MongoDB's 16 MiB")
    cause = DatabaseRefused(f"MongoDB refused to update the job {doc['_id']}: {error['errmsg'][:200]}", error["code"])
    if "result" in change.set or change.set.get("error", {}).get("type") == "DamagedJob":
        raise cause
    whole = await store.by_ids([doc["_id"]], None)
    return (await write(store, [(each, _set_aside(store, each, cause)) for each in whole])).missed


def _set_aside(store: Store, doc: Doc, cause: Exception | None = None) -> Change:
    change = set_aside(doc, store.clock.now(), cause)
    log.error("job %s is set aside: %s", doc["_id"], change.set["error"]["message"])
    return change
