"""The verbs, from their arguments to a rule over the selected jobs."""

import random
from collections.abc import Callable, Mapping
from typing import Any

from jobqueue.model import verbs
from jobqueue.model.document import ACTIVE, FAILED, FINISHED, PARENTS, QUEUED, TERMINATED, UNFINISHED, VISIBLE, Doc
from jobqueue.model.durations import to_seconds
from jobqueue.model.errors import InvalidJob
from jobqueue.model.options import FIXED, validate
from jobqueue.model.quoting import quote
from jobqueue.store import queries
from jobqueue.store.backend import Backend
from jobqueue.store.edits import Progress, edit


def _among(wanted: Doc, statuses: tuple[str, ...]) -> Doc:
    """Narrow a filter to the statuses that a verb can change, so that it reads no others."""
    return {**wanted, "status": [status for status in wanted.get("status", statuses) if status in statuses]}


def _scatter(spread: Any) -> Callable[[float], float]:
    seconds = 0 if spread is None else to_seconds(spread, "spread")
    # In whole steps, so that many jobs share a start time and with it one write.
    steps = 200
    return lambda now: now + seconds * random.randrange(steps) / steps


async def end(backend: Backend, wanted: Doc, status: str, reason: str | None, progress: Progress | None) -> int:
    if reason is not None and not isinstance(reason, str):
        raise InvalidJob(f"reason must be text, not {quote(reason)}")
    return await edit(
        backend, _among(wanted, UNFINISHED), lambda doc, now: verbs.end(doc, status, reason, now), progress
    )


async def reanimate(backend: Backend, wanted: Doc, spread: Any, progress: Progress | None) -> int:
    due = _scatter(spread)
    if "ids" not in wanted:
        wanted = {"status": [TERMINATED], **wanted}
    wanted = _among(wanted, (*FINISHED, FAILED))
    return await edit(backend, wanted, lambda doc, now: verbs.reanimate(doc, due(now), now), progress, takes_keys=True)


async def run_now(backend: Backend, wanted: Doc, spread: Any, progress: Progress | None) -> int:
    due = _scatter(spread)
    return await edit(backend, _among(wanted, QUEUED), lambda doc, now: verbs.run_now(doc, due(now), now), progress)


async def update(backend: Backend, wanted: Doc, given: Mapping[str, Any], progress: Progress | None) -> int:
    options = validate(given)
    if not options:
        raise InvalidJob("name at least one option to change")
    for name in FIXED:
        if name in options:
            raise InvalidJob(f"{name} cannot be changed once a job is stored")
    wanted = _among(wanted, tuple(status for status in VISIBLE if status != ACTIVE))
    if options.get("repeat") is True or options.keys() & {"unique_for", "debounce_max"}:
        await check_each(backend, wanted, options)
    return await edit(backend, wanted, lambda doc, now: verbs.update(doc, options, now), progress)


async def check_each(backend: Backend, wanted: Doc, options: Doc) -> None:
    """These options do not suit every job, and an edit must not stop halfway."""
    store = await backend.store()
    async for docs in queries.batches(store, wanted):
        for doc in docs:
            verbs.update(doc, options, store.clock.now())
        children = {"parents": {"$in": [doc["_id"] for doc in docs]}, "gate": PARENTS}
        if options.get("repeat") is True and await store.find(children, {"_id": 1}, limit=1, hint="parents"):
            raise InvalidJob("repeat=True cannot be set on a job that others depend on: it would never complete")
