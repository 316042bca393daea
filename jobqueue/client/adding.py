"""Turning `Job`s into documents and storing them, parents first."""

import time
from collections.abc import Awaitable, Callable, Container, Sequence
from typing import Any

import bson

from jobqueue.model.document import GONE, Doc
from jobqueue.model.drafts import new_document, parents_first
from jobqueue.model.errors import InvalidJob, JobNotFound
from jobqueue.model.job import Job, job_id
from jobqueue.model.quoting import quote
from jobqueue.store import enqueue
from jobqueue.store.backend import Backend
from jobqueue.store.keys import Rivals, rivals_query
from jobqueue.store.ranges.view import as_they_stand
from jobqueue.store.retention import keep_for_children
from jobqueue.store.schema import SLIM
from jobqueue.store.store import Store
from jobqueue.store.transactions import Transaction, in_transaction

Finder = Callable[[Doc, Doc | None], Awaitable[list[Doc]]]

# Leaves room in MongoDB's 16 MiB for the result, the state and the log.
_DATA_AND_PARENTS_LIMIT = 9 * 2**20
_PARENTS_PER_QUERY = 20_000


def draft(job: Job, now: float, trace: dict[str, str] | None, beside: Container[str] = ()) -> Doc:
    """A job is added under its own id, whichever job stood for it before, and so are parents added `beside` it."""
    options = job._options
    assert options is not None
    named = options.get("depends_on")
    parents = [p.id if isinstance(p, Job) and p.id in beside else job_id(p) for p in named] if named else ()
    doc = new_document(job._doc["_id"], options, now, parents)
    if trace:
        doc["trace"] = trace
    if named and len(named) > 1000 and len(bson.encode(doc)) > _DATA_AND_PARENTS_LIMIT:
        raise InvalidJob("data and depends_on together are larger than 9 MiB")
    return doc


def is_simple(job: object) -> bool:
    """Whether the job can join a shared batch with no checks against the database."""
    options = job._options if isinstance(job, Job) else None
    return options is not None and "depends_on" not in options and "persistent" not in options


async def add(backend: Backend, jobs: Sequence[Job], session: Any, trace: dict[str, str] | None) -> list[Doc]:
    """Returns, for each job, its document or that of the job that holds its key. Checks all before storing any."""
    for job in jobs:
        if not isinstance(job, Job):
            raise InvalidJob(f"only a Job from create_job can be added (several with add_jobs), not {quote(job)}")
    transactional = in_transaction(session)
    in_memory = [job for job in jobs if job._doc.get("persistent") is False]
    if in_memory and session is not None:
        raise InvalidJob("session needs the database, so it cannot be combined with persistent=False")
    memory = backend.hub.memory
    drafts = [draft(job, time.time(), trace) for job in in_memory if job._options is not None]
    stored: dict[str, Doc] = {}
    if len(in_memory) < len(jobs):
        persistent = [job for job in jobs if job._doc.get("persistent") is not False] if in_memory else jobs
        stored = await _add_stored(backend, persistent, session if transactional else None, trace)
    stored.update({doc["_id"]: memory.add(doc) for doc in drafts})
    return [stored.get(job._doc["_id"]) or memory.get(job.id) or job._doc for job in jobs]


async def _add_stored(
    backend: Backend, jobs: Sequence[Job], session: Any, trace: dict[str, str] | None
) -> dict[str, Doc]:
    connection = await backend.connect()
    store = connection.store
    now = await store.time_of_write()
    by_id = {job._doc["_id"]: job for job in jobs}
    drafts = {key: draft(job, now, trace, by_id) for key, job in by_id.items() if job._options is not None}
    transaction = None if session is None else Transaction(store, session)
    if transaction:
        await transaction.begin()
    find = transaction.find if transaction else store.find

    stored: dict[str, Doc] = {}
    if fetched := by_id.keys() - drafts.keys():
        found = await as_they_stand(store, await find({"_id": {"$in": list(fetched)}}, None))
        stored = {doc["_id"]: doc for doc in found}
        if missing := fetched - stored.keys():
            raise JobNotFound(f"the job {min(missing)} was read from a queue, and this one does not hold it")
    docs = list(drafts.values())
    waves = [docs]
    if any("parents" in doc for doc in docs):
        waves = _waves(parents_first(docs))
        await _check_parents(store, drafts, find, transaction is not None)
    for wave in waves:
        if renamed := {old: doc["_id"] for old, doc in stored.items() if doc["_id"] != old}:
            for doc in wave:
                if "parents" in doc:
                    doc["parents"] = [renamed.get(parent, parent) for parent in doc["parents"]]
        if transaction:
            results = await as_they_stand(store, await transaction.insert(wave)) if wave else []
        elif len(wave) == 1:
            results = [await connection.inserter.add(wave[0])]
        else:
            results = await enqueue.insert(store, wave)
        stored.update(zip([doc["_id"] for doc in wave], results, strict=True))
    return stored


def _waves(docs: list[Doc]) -> list[list[Doc]]:
    """Cut the list before each child of a keyed job, which may turn out to be stored under another id."""
    waves: list[list[Doc]] = [[]]
    keyed: set[str] = set()
    for doc in docs:
        if not keyed.isdisjoint(doc.get("parents", ())):
            waves.append([])
            keyed.clear()
        waves[-1].append(doc)
        if enqueue.is_keyed(doc):
            keyed.add(doc["_id"])
    return waves


async def _check_parents(store: Store, drafts: dict[str, Doc], find: Finder, commits_later: bool) -> None:
    named = dict.fromkeys(parent for doc in drafts.values() for parent in doc.get("parents", ()))
    known, outside = dict(drafts), [parent for parent in named if parent not in drafts]
    for start in range(0, len(outside), _PARENTS_PER_QUERY):
        found = await _hold_parents(store, outside[start : start + _PARENTS_PER_QUERY], find, commits_later)
        known.update({doc["_id"]: doc for doc in found})
    # A parent whose key is taken is stood for by the key's holder.
    if keyed := [drafts[parent] for parent in named if parent in drafts and enqueue.is_keyed(drafts[parent])]:
        rivals = Rivals([doc for chunk in enqueue.chunks(keyed) for doc in await find(rivals_query(chunk), SLIM)])
        known.update({doc["_id"]: rivals.of(doc) or doc for doc in keyed})
        if holders := [known[doc["_id"]]["_id"] for doc in keyed if known[doc["_id"]] is not doc]:
            await _hold_parents(store, holders, find, commits_later)
    for doc in drafts.values():
        if "solo" in doc and any(known.get(each, {}).get("solo") == doc["solo"] for each in doc.get("parents", ())):
            # One failure of the parent would cancel it in the child's favour, and the child on its account.
            raise InvalidJob("depends_on cannot name a job with the same single_instance or debounce key")
    for parent in named:
        if parent not in known:
            fault = "is not a job in this queue or in this add"
        elif known[parent].get("repeat") is True and "finished" not in known[parent]:
            fault = "repeats without end and so never completes"
        else:
            continue
        children = {key for key, doc in drafts.items() if parent in doc.get("parents", ())}
        stored = await find({"_id": {"$in": list(children)}}, {"_id": 1})  # Adding these again stores nothing.
        if children - {doc["_id"] for doc in stored}:
            raise InvalidJob(f"depends_on names {quote(parent)}, which {fault}")


async def _hold_parents(store: Store, ids: list[str], find: Finder, commits_later: bool) -> list[Doc]:
    """Read stored parents. Those that could be deleted before their child is stored are marked first."""
    query, fields = {"_id": {"$in": ids}, "removed": None}, {"repeat": 1, "finished": 1, "solo": 1, "status": 1}
    if not commits_later:
        found = await find(query, fields)
        if not (ids := [doc["_id"] for doc in found if doc.get("status") == GONE]):
            return found
    await keep_for_children(store, ids)
    return await find(query, fields)
