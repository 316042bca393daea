"""What users can do to a stored job. Each rule returns None where it does not apply."""

import math

from jobqueue.model.change import Change, log_entry
from jobqueue.model.document import (
    ACTIVE,
    CANCELLED,
    ENDED,
    FAILED,
    FINISHED,
    GONE,
    PARENTS,
    QUEUED,
    TERMINATED,
    UNFINISHED,
    WAITING,
    Doc,
    shown_status,
)
from jobqueue.model.gates import PRIVATE, finish, finish_while_running, hide, place, without
from jobqueue.model.options import check_combination, due_time, stored_options
from jobqueue.model.outcomes import error_doc

_PAST_RUN = (
    *("finished", "retry_count", "error", "result", "progress", "key_until", "orphan", "awaits"),
    *("hook_failures", "hook_at"),
)


def end(doc: Doc, status: str, reason: str | None, now: float) -> Change | None:
    """Cancel or terminate. A running job keeps its lease and locks until its handler has ended."""
    if doc["status"] not in UNFINISHED:
        return None
    change = (finish_while_running if "token" in doc else finish)(doc, status, now)
    change.set["error"] = error = error_doc(status.capitalize(), reason or f"{status} on request")
    if status == TERMINATED:
        change.set["failed"] = now
    return change.announce(status, log_entry(status, error["message"], now))


def reanimate(doc: Doc, due: float, now: float) -> Change | None:
    if doc["status"] not in (*FINISHED, FAILED):
        return None
    change = _requeue({**doc, "due": due}, now, PARENTS if doc["status"] != FAILED else doc["gate"])
    change.also({"status": WAITING, "due": due}, *_PAST_RUN)
    if "unique" in doc:
        change.set["key"] = doc["unique"]
    if "linked" in doc:
        change.set["todo"] = True
    if doc["status"] != FAILED:
        change.unset += ("repeat_count",)
    return change.announce("reanimated", log_entry("reanimated", "queued again", now))


def run_now(doc: Doc, due: float, now: float) -> Change | None:
    if doc["status"] not in QUEUED or doc["due"] <= now:
        return None
    due = min(due, doc["due"])
    return _requeue({**doc, "due": due}, now, doc["gate"]).also({"due": due})


def remove(doc: Doc, now: float) -> Change | None:
    """Hide the job and erase what it holds. Its outcome and result stay for dependants until it is deleted."""
    if "removed" in doc:
        return None
    status = shown_status(doc)
    if "token" in doc:
        change = finish_while_running(doc, GONE, now)
    elif status in FINISHED:
        change = hide(doc, now)
    else:
        change = finish(without(doc, ("key",)), CANCELLED, now).also(hide(doc, now).set)
    outcome = status if status in FINISHED else CANCELLED
    change.also({"outcome": outcome, "removed": True}, "key", "key_until", "error", *PRIVATE)
    return change.announce("" if doc["status"] == GONE else "removed")


def update(doc: Doc, options: Doc, now: float) -> Change | None:
    if doc["status"] in (ACTIVE, GONE):
        return None
    fields = stored_options(options)
    cleared = tuple(name for name, value in options.items() if value is None and name not in fields)
    if doc["status"] in QUEUED and ("delay" in options or "run_at" in options):
        fields["due"] = due_time(options, now)
    edited = without({**doc, **fields}, cleared)
    check_combination({**edited, "delay": 0, "depends_on": doc.get("parents")})
    if doc["status"] in QUEUED:
        return _requeue(edited, now, doc["gate"]).also(fields, *cleared)
    change = Change(fields, cleared)
    if "token" not in doc:
        if "retention" in options:
            change.set["at"] = doc["finished"] + options["retention"]
        if doc["gate"] == ENDED:
            change.set["lane"] = edited.get("name", "")
    return change


def debounce(doc: Doc, newer: Doc, now: float) -> Change | None:
    """Give the waiting job the data and the delay of a newer add."""
    if "token" in doc or doc.get("solo") != newer["solo"]:
        return None
    if doc.get("debounced", doc["created"]) > newer["created"]:
        return Change({})  # It has newer data still.
    started = doc.get("started", 0)
    first = doc.get("debounce_from", doc["created"])
    if first < started:  # The job has run since, so this add opens a new window, with fresh retries.
        first = newer["created"]
    due = min(newer["due"], first + newer.get("debounce_max", math.inf))
    change = _requeue({**doc, "due": due}, now, doc["gate"]).also({"status": WAITING}, "retry_count", "error")
    return change.also({"due": due, "data": newer.get("data"), "debounced": newer["created"], "debounce_from": first})


def _requeue(doc: Doc, now: float, gate: str) -> Change:
    # A job that is still leased queues when the lease is released.
    if "token" in doc:
        return Change({})
    return place(doc, now, PARENTS) if gate == PARENTS else place(doc, now)
