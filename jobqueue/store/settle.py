"""Paying the follow-ups that a write owes: groups to advance, dependants and key followers to wake.

A write that owes any sets `todo` on its own job, and `settle` clears it last. A crash in between
leaves `todo` set, and whoever next runs `repair` finishes the work.
"""

from jobqueue.model.change import Change
from jobqueue.model.damage import damaged_fields
from jobqueue.model.dependencies import follows_parents
from jobqueue.model.document import ENDED, GONE, KEY, REQUEST, Doc
from jobqueue.store import groups, hooks, keys, parents
from jobqueue.store.schema import ARRIVAL, SLIM
from jobqueue.store.statements import Move
from jobqueue.store.store import BATCH, Store
from jobqueue.store.writes import apply, clear_todo, mark_todo, write

_STAYS_CANCELLED = Change({"todo": True}, ("orphan", "awaits"))


async def settle(store: Store, docs: list[Doc]) -> dict[str, Doc]:
    """Settle those of the jobs, as just written or read, that owe something. Returns their last seen states."""
    owing = [doc for doc in docs if "todo" in doc]
    seen = {doc["_id"]: dict(doc) for doc in owing}
    for start in range(0, len(owing), BATCH):
        await _settle(store, [seen[doc["_id"]] for doc in owing[start : start + BATCH]], [], seen)
    return seen


async def repair(store: Store) -> int:
    """Settle every job that owes something, and return how many did."""
    return await _settle(store, [], [({}, "todo")], {})


async def _settle(store: Store, docs: list[Doc], marked: list[tuple[Doc, str]], seen: dict[str, Doc]) -> int:
    found = 0
    while docs or marked:
        if not docs:
            query, index = marked[-1]
            docs = await store.find({**query, "todo": True}, SLIM, limit=BATCH, hint=index)
            found += len(docs)
            if len(docs) < BATCH:
                marked.pop()
        newest = {doc["_id"]: doc for doc in await _round(store, docs, marked)}
        seen.update({job_id: doc for job_id, doc in newest.items() if job_id in seen})
        docs = [doc for doc in newest.values() if "todo" in doc]
    return found


async def _round(store: Store, docs: list[Doc], marked: list[tuple[Doc, str]]) -> list[Doc]:
    """Returns the jobs that need another round. Adds to `marked` where to find those that it woke."""
    if damaged := [doc for doc in docs if damaged_fields(doc)]:
        sound = [doc for doc in docs if not damaged_fields(doc)]
        return sound + await apply(store, damaged, lambda _: None)

    requests = await store.by_ids([doc["_id"] for doc in docs if doc["gate"] == REQUEST], None)
    again = await keys.replay(store, requests)
    docs = [doc for doc in docs if doc["gate"] != REQUEST]

    for index, queries in (("parents", parents.affected_children(docs)), ("solo", keys.followers(docs))):
        marked += [(query, index) for query in queries if await mark_todo(store, query, index)]

    moves: list[Move] = []
    unsure: list[Doc] = []
    if children := [doc for doc in docs if follows_parents(doc)]:
        moves, unsure = await parents.check(store, children)
    if keyed := [doc for doc in docs if doc["gate"] == KEY]:
        passing, early = await keys.pass_key_gate(store, keyed)
        moves, unsure = moves + passing, unsure + early
    if hidden := [doc for doc in docs if doc["gate"] == ENDED and doc["status"] == GONE]:
        moves += await hooks.unowed(store, hidden)  # Without retention, only its hook has a use for a job's data.
    # A group waits for the next round while jobs are joining its line, as they may come first.
    joining = {doc["group"] for doc, change in moves if "line" in change.set}
    moving = {doc["_id"] for doc, _ in moves}
    unsure += [doc for doc in docs if doc.get("group") in joining and doc["_id"] not in moving]
    again += await groups.advance(store, {doc["group"] for doc in docs if "group" in doc} - joining)
    for _, change in moves:
        change.unset += ("todo",)  # Paid by this same write, unless the move owes more.
    if joining:
        moves.sort(key=lambda move: move[0].get("seq", ARRIVAL))
    written = await write(store, moves, in_order=bool(joining))
    stuck = await write(store, [(doc, _STAYS_CANCELLED) for doc in written.collided])
    again += [*unsure, *written.done, *written.missed, *stuck.done, *stuck.missed]

    busy = moving | {doc["_id"] for doc in unsure}
    return again + await clear_todo(store, [doc for doc in docs if doc["_id"] not in busy])
