"""From options to the document that is inserted."""

import graphlib
import itertools
from collections.abc import Sequence

from bson import ObjectId

from jobqueue.model.document import BULK, BULK_FROM, DEFAULTS, PARENTS, READY, WAITING, Doc
from jobqueue.model.errors import InvalidJob
from jobqueue.model.gates import place
from jobqueue.model.options import due_time, stored_options

# A job with none of these goes straight to its lane, with its options as they are.
_SIMPLE = frozenset(("data", "name", "priority", "timeout", "retry_max", "retry_delay", "retention", "tags"))


def new_id() -> str:
    return str(ObjectId())


def new_document(job_id: str, options: Doc, now: float, parents: Sequence[str] = ()) -> Doc:
    doc = {"_id": job_id, "status": WAITING, "priority": DEFAULTS["priority"], "created": now, "due": now}
    if _SIMPLE.issuperset(options) and None not in options.values():
        doc.update(options, gate=READY, lane=options.get("name", ""))
        return doc
    doc.update(stored_options(options), due=due_time(options, now))
    if "debounce_max" in doc:
        doc["due"] = min(doc["due"], now + doc["debounce_max"])
    if parents:
        doc["parents"] = list(parents)
    if "unique" in doc:
        doc["key"] = doc["unique"]
    place(doc, now, PARENTS).apply(doc)
    return doc


def mark_bulk(docs: list[Doc]) -> None:
    """Let ranges lease the long rows of ready jobs that have one priority and wait for no other job."""
    if len(docs) >= BULK_FROM:
        for priority, group in itertools.groupby(docs, _priority_if_free):
            if priority and len(row := list(group)) >= BULK_FROM:
                for doc in row:
                    doc["rev"] = BULK


def _priority_if_free(doc: Doc) -> int | None:
    return doc["priority"] if doc["gate"] == READY and "at" not in doc else None


def parents_first(docs: list[Doc]) -> list[Doc]:
    """The same jobs in the same order, except that each follows its parents."""
    by_id = {doc["_id"]: doc for doc in docs}
    inside = {doc["_id"]: [each for each in doc.get("parents", ()) if each in by_id] for doc in docs}
    position = {job_id: index for index, job_id in enumerate(by_id)}
    try:
        order = list(graphlib.TopologicalSorter(inside).static_order())
    except graphlib.CycleError as error:
        raise InvalidJob(f"depends_on forms a cycle: {' -> '.join(error.args[1][:6])}") from None
    for job_id in order:
        position[job_id] = max([position[job_id], *(position[each] + 1 for each in inside[job_id])])
    return sorted(by_id.values(), key=lambda doc: position[doc["_id"]])
