"""`unique`, `single_instance` and `debounce`: what happens when a key is taken."""

import asyncio
from typing import Any

import pymongo
from pymongo.asynchronous.collection import AsyncCollection

from jobqueue.model import attempts, verbs
from jobqueue.model.change import Change
from jobqueue.model.document import (
    FINISHED,
    KEY,
    LINE,
    PARENTS,
    REQUEST,
    WAITING,
    Doc,
    shown_status,
    solo_key,
    unique_solo,
)
from jobqueue.model.errors import QueueUnavailable
from jobqueue.model.gates import hide, place
from jobqueue.runtime.tasks import together
from jobqueue.store.statements import Move
from jobqueue.store.store import REPLICATION_PAUSE, Store
from jobqueue.store.writes import apply, plan, write

PATIENCE = 1.0  # How long a write waits for an open transaction that took its key, while others wait for it.
FREE_KEY = Change({}, ("key", "key_until"))


def _waiting_under(solos: list[str]) -> Doc:
    """The one job that waits under each of these keys. A running one has a token."""
    return {"solo": {"$in": solos}, "token": {"$exists": False}}


def rivals_query(docs: list[Doc]) -> Doc:
    """The stored jobs that these new ones would collide with."""
    branches: list[Doc] = [{"_id": {"$in": [doc["_id"] for doc in docs]}}]
    if keys := [doc["key"] for doc in docs if "key" in doc]:
        branches.append({"key": {"$in": keys}})
    if solos := [doc["solo"] for doc in docs if "solo" in doc]:
        branches.append(_waiting_under(solos))
    return {"$or": branches}


class Rivals:
    """Stored jobs by what they hold."""

    def __init__(self, docs: list[Doc]) -> None:
        self._by_lock: dict[tuple[str, str], Doc] = {}
        for doc in docs:
            self.add(doc)

    def add(self, doc: Doc) -> None:
        for lock in ("_id", "key") if "token" in doc else ("_id", "key", "solo"):
            if lock in doc:
                self._by_lock[lock, doc[lock]] = doc

    def of(self, doc: Doc) -> Doc | None:
        found = (self._by_lock.get((lock, doc[lock])) for lock in ("_id", "key", "solo") if lock in doc)
        return next((rival for rival in found if rival is not None), None)


def has_lapsed(rival: Doc, doc: Doc, now: float) -> bool:
    return bool(rival["_id"] != doc["_id"] and rival.get("key_until", now + 1) <= now)


async def free_lapsed(store: Store, docs: list[Doc]) -> None:
    """Free the keys that these jobs are about to take, where `unique_for` has run out."""
    if wanted := [doc["unique"] for doc in docs if "unique" in doc]:
        lapsed = {"key": {"$in": wanted}, "key_until": {"$lte": store.clock.now()}}
        ours = {doc["_id"] for doc in docs}
        holders = await store.find(lapsed, {"rev": 1}, hint="key")
        await write(store, [(doc, FREE_KEY) for doc in holders if doc["_id"] not in ours])


async def clear_the_way(store: Store, docs: list[Doc]) -> list[Doc]:
    """Prepare finished jobs to take their keys again. Leaves out those that could only fail to later."""
    await free_lapsed(store, docs)
    # A job whose handler is still ending queues only afterwards, so the index cannot refuse it now.
    ending = [doc["solo"] for doc in docs if "token" in doc and "solo" in doc]
    waiting = _waiting_under(ending)
    taken = {doc["solo"] for doc in await store.find(waiting, {"solo": 1}, hint="solo")} if ending else set()
    return [doc for doc in docs if not ("token" in doc and doc.get("solo") in taken)] if taken else docs


async def hold_back(store: Store, claimed: list[Doc], token: str) -> bool:
    """Undo the claims of `unique` jobs whose key's last job is still running. Returns whether there were any."""
    by_lock = {unique_solo(doc): doc for doc in claimed if "key" in doc and "solo" not in doc}
    running = await _running_under(store, list(by_lock), store.jobs) if by_lock else set()
    now = store.clock.now()
    await apply(store, [by_lock[lock] for lock in running], lambda doc: attempts.wait_for_key(doc, token, now))
    for lock in running:
        by_lock[lock].pop("token", None)  # Also where a verb came between, and a fresh copy was written.
    return bool(running)


async def _running_under(store: Store, solos: list[Any], view: AsyncCollection[Doc]) -> set[str]:
    running = {"solo": {"$in": solos}, "token": {"$exists": True}}
    return {doc["solo"] for doc in await store.find(running, {"solo": 1}, view, hint="solo")}


async def join(store: Store, doc: Doc, rival: Doc) -> Doc | None:
    """Let a stored job stand for a new one. None if it no longer can, and the add must start over."""
    now = store.clock.now()
    if has_lapsed(rival, doc, now):
        await write(store, [(rival, FREE_KEY)])
        return None
    if rival["_id"] == doc["_id"] or "debounce" not in doc:
        return rival
    merged = await apply(store, [rival], lambda waiting: verbs.debounce(waiting, doc, now))
    return merged[0] if merged else None


async def replay(store: Store, requests: list[Doc]) -> list[Doc]:
    """Carry out the adds that transactions left as requests, in order. Returns the jobs to settle."""
    again, held = [], set()
    for request in sorted(requests, key=lambda doc: doc["seq"]):
        if request["gate"] != REQUEST:
            again.append(request)
        elif solo_key(request) not in held:
            try:
                with pymongo.timeout(PATIENCE):
                    again += await _replay(store, request)
            except QueueUnavailable:
                held.add(solo_key(request))  # It keeps its `todo`, and holds up no other follow-up.
    return again


async def _replay(store: Store, request: Doc) -> list[Doc]:
    wanted = {**request, "solo": solo_key(request)}
    while True:
        now = store.clock.now()
        become_job = place(request, now, PARENTS).also({"status": WAITING}, "removed").announce("added")
        written = await write(store, [(request, become_job)])
        if not written.collided:
            return written.done + written.missed
        waiting = await store.find(_waiting_under([wanted["solo"]]), hint="solo")
        if waiting and (merged := await join(store, wanted, waiting[0])):
            await write(store, [(request, hide(request, now).also({}, "todo"))])
            return [merged]


async def pass_key_gate(store: Store, docs: list[Doc]) -> tuple[list[Move], list[Doc]]:
    """Let waiting jobs through unless another with their key still runs. Also returns those to check once more."""
    solos = [doc.get("solo") for doc in docs]
    busy, durably_busy = await together(
        *(_running_under(store, solos, view) for view in (store.jobs, store.durable_jobs))
    )
    if early := [doc for doc in docs if doc.get("solo") in durably_busy - busy]:
        await asyncio.sleep(REPLICATION_PAUSE)
    now, held = store.clock.now(), busy | durably_busy
    return plan(store, docs, lambda doc: None if doc["solo"] in held else place(doc, now, LINE)), early


def followers(docs: list[Doc]) -> list[Doc]:
    """A query for the jobs that waited for these to finish, if there can be any."""
    ended = (doc for doc in docs if "token" not in doc and shown_status(doc) in FINISHED)
    keys = [key for doc in ended if (key := solo_key(doc))]
    return [{"solo": {"$in": keys}, "gate": KEY}] if keys else []
