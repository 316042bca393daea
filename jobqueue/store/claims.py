"""Taking jobs under a lease, and the writes that only its holder may make."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from pymongo import UpdateMany

from jobqueue.model import attempts
from jobqueue.model.change import Change
from jobqueue.model.document import ACTIVE, ENDED, HOOK, Doc, is_range_claim
from jobqueue.model.errors import DatabaseRefused
from jobqueue.model.outcomes import Outcome, unstorable
from jobqueue.store import failures
from jobqueue.store.ranges.fence import fence
from jobqueue.store.statements import to_update
from jobqueue.store.store import Store
from jobqueue.store.writes import apply, plan, write

Ending: TypeAlias = tuple[Doc, str, Outcome]  # The job, the attempt's token, and how it ended.


@dataclass(slots=True)
class Claimed:
    won: list[Doc]
    lost: int  # To other workers' claims of single jobs, rather than to a lease, an edit or a cancel.


async def claim(store: Store, docs: list[Doc], token: str, lease: float, seats: Mapping[str, list[str]]) -> Claimed:
    await fence(store, docs, at_the_front=True)
    now = store.clock.now()
    by_id = {doc["_id"]: doc for doc in docs}  # However it was found, a job is claimed once.
    shared: dict[int, Change] = {}

    def start(doc: Doc) -> Change:
        if doc["gate"] == ENDED:
            return attempts.start_hook(doc, token, now, lease)
        if doc["_id"] in seats:
            return attempts.start(doc, token, now, lease).also({"seats": seats[doc["_id"]]})
        count = doc.get("process_count", 0)
        return shared.get(count) or shared.setdefault(count, attempts.start(doc, token, now, lease))

    written = await write(store, plan(store, by_id.values(), start), may_share=True)
    lost = 0
    for fresh in written.missed:
        doc = by_id[fresh["_id"]]
        if fresh.get("token") == token:
            doc.update(fresh)  # Won, and changed by someone else straight after.
        elif fresh.get("process_count") != doc.get("process_count") and not is_range_claim(fresh):
            # Stale news can also lead a worker to a job that it has started itself.
            us = token.partition(":")[0] if "token" in fresh else store.hub.origin
            lost += us not in str(fresh.get("token", fresh.get("rev")))
    return Claimed([doc for doc in by_id.values() if doc.get("token") == token], lost)


async def conclude(store: Store, endings: Mapping[str, Ending], abandoned: Container[str] = ()) -> list[Doc]:
    """Store how attempts ended, by their jobs' ids. An outcome that the server refuses fails only its own job."""
    try:
        return await _conclude(store, endings, abandoned)
    except DatabaseRefused as error:
        if error.code not in failures.ONE_DOCUMENT:
            raise
        stored = [doc for doc, _, _ in endings.values() if "token" not in doc]
        rest = [(job_id, ending) for job_id, ending in endings.items() if "token" in ending[0]]
        if len(endings) > 1:
            for half in (rest[: len(rest) // 2], rest[len(rest) // 2 :]):
                stored += await conclude(store, dict(half), abandoned)
            return stored
        ((job_id, (doc, token, outcome)),) = endings.items()
        if outcome.result is None:
            raise
        return await _conclude(store, {job_id: (doc, token, unstorable(error))}, abandoned)


async def _conclude(store: Store, endings: Mapping[str, Ending], abandoned: Container[str]) -> list[Doc]:
    now = store.clock.now()

    # Working out the same change for each of many plain jobs would be a tenth of the worker's time.
    plain: dict[bool, Change] = {}

    def next_state(doc: Doc) -> Change | None:
        _, token, outcome = endings[doc["_id"]]
        if doc["_id"] in abandoned:
            return attempts.abandon(doc, token, outcome, now)
        if outcome.kind != "completed" or doc.get("token") != token or not attempts.is_plain(doc):
            return attempts.conclude(doc, token, outcome, now)
        empty = outcome.result is None
        if (change := plain.get(empty)) is None:
            change = plain[empty] = attempts.complete(doc, outcome, now)
        return change if empty else Change({**change.set, "result": outcome.result}, change.unset, change.event)

    def give_way(doc: Doc) -> Change | None:
        _, token, outcome = endings[doc["_id"]]
        return attempts.supersede(doc, outcome, now) if doc.get("token") == token else None

    # The first round skips the check for damage: these documents passed it when they were claimed.
    moves = plan(store, (doc for doc, _, _ in endings.values()), next_state, checked=True)
    # One that queues again under a key may wait for an open transaction, and no claim must wait with it.
    written = await write(store, moves, may_share=not any("solo" in doc for doc, _ in moves))
    changed = written.done + await apply(store, written.missed, next_state, on_collision=give_way)
    return changed + await apply(store, written.collided, give_way)


async def report(store: Store, doc: Doc, change: Change, event: str, number: int) -> bool:
    """Write a handler's progress, log or state, as the job's `number`th report. False if the attempt has lost it."""
    running = {"gate": HOOK, "removed": None} if doc["gate"] == HOOK else {"status": ACTIVE}
    held = {"_id": doc["_id"], "token": doc["token"], **running}
    # `beat` lets listeners see progress. `rev` stays, so nobody else wakes.
    beat = f"{event}:{store.hub.stamp()}:{change.set.get('progress', '')}"
    # A write that is resent misses, also when it arrives after a later one.
    query, update = (
        {**held, "reports": {"$not": {"$gte": number}}},
        to_update(change, {"beat": beat, "reports": number}),
    )
    result = await store.call(lambda: store.jobs.update_one(query, update, hint="_id_"))
    return bool(result.matched_count or await store.find(held, {"_id": 1}, hint="_id_"))


async def renew(store: Store, ids_by_token: Mapping[str, list[str]], lease: float, timeout: float) -> None:
    async def send() -> None:
        extend = {"$max": {"at": store.clock.now() + lease}}
        each = [UpdateMany({"_id": {"$in": ids}, "token": token}, extend) for token, ids in ids_by_token.items()]
        await store.jobs.bulk_write(each, ordered=False)

    await store.call(send, timeout)


async def end_lease(store: Store, job_id: str, token: str, timeout: float) -> None:
    """Leave the job to the reviewer from now on."""
    ended = {"$set": {"at": store.clock.now()}}
    await store.call(lambda: store.jobs.update_one({"_id": job_id, "token": token}, ended, hint="_id_"), timeout)


async def holders(store: Store, ids: list[str], timeout: float) -> dict[str, Doc]:
    fields = {"token": 1, "status": 1}
    return {doc["_id"]: doc for doc in await store.find({"_id": {"$in": ids}}, fields, timeout=timeout)}
