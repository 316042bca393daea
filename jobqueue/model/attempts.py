"""What the end of an attempt does to a job. Workers, the reviewer and memory-only jobs share these rules."""

from jobqueue.model.backoff import retry_delay
from jobqueue.model.change import Change, log_entry
from jobqueue.model.document import (
    ACTIVE,
    CANCELLED,
    CLOSED,
    COMPLETED,
    FAILED,
    GONE,
    GONE_KEPT,
    HOOK,
    PARENTS,
    QUEUED,
    RUN,
    TERMINATED,
    WAITING,
    Doc,
    option,
)
from jobqueue.model.gates import GROUP_FIELDS, LOCKS, finish, place, without
from jobqueue.model.outcomes import Outcome, error_doc

STALLED = Outcome("failed", error=error_doc("JobStalled", "the worker stopped renewing its lease"))
_PARTICULAR = frozenset((*LOCKS, "key", "linked", "repeat", "retention")) - {"token"}


def start(doc: Doc, token: str, now: float, lease: float) -> Change:
    fields = {"status": ACTIVE, "gate": RUN, "token": token, "at": now + lease, "started": now}
    fields["process_count"] = doc.get("process_count", 0) + 1
    return Change(fields, ("progress", "offered"), "active")


def start_hook(doc: Doc, token: str, now: float, lease: float) -> Change:
    return Change({"gate": HOOK, "token": token, "at": now + lease})


def has_retries(doc: Doc) -> bool:
    return bool(doc.get("retry_count", 0) < option(doc, "retry_max"))


def is_plain(doc: Doc) -> bool:
    """Whether the job has nothing that its completion must consider, so that all such jobs change alike."""
    return doc["status"] == ACTIVE and doc.keys().isdisjoint(_PARTICULAR)


def conclude(doc: Doc, token: str, outcome: Outcome, now: float) -> Change | None:
    """The job's next state, or None if the attempt no longer holds it."""
    if doc.get("token") != token:
        return None
    if doc["status"] != ACTIVE:
        return _release(doc, outcome, now)
    match outcome.kind:
        case "completed":
            return complete(doc, outcome, now)
        case "failed":
            return _fail(doc, outcome, now)
        case "terminated" | "cancelled":
            return _record(finish(doc, outcome.kind, now), outcome.kind, outcome, now)
        case "rescheduled":
            due = now + (outcome.delay or 0) if outcome.run_at is None else outcome.run_at
            change = _wait(doc, WAITING, due, now)
            change.to_back = "group" not in doc
            return change
        case "returned":
            entry = log_entry("returned", "handed back by a worker that was stopping", now)
            return _wait(doc, WAITING, doc["due"], now).announce("", entry)
        case "unstarted":
            return _wait(doc, WAITING, doc["due"], now).also({"process_count": doc["process_count"] - 1})


def complete(doc: Doc, outcome: Outcome, now: float) -> Change:
    change = _next_run(doc, now) if "repeat" in doc and _repeats(doc) else finish(doc, COMPLETED, now)
    return _record(change, COMPLETED, outcome, now)


def supersede(doc: Doc, outcome: Outcome, now: float) -> Change:
    """End a job that cannot queue again, because a newer one waits under its key."""
    if outcome.kind == "completed" and doc["status"] == ACTIVE:
        return _record(finish(doc, COMPLETED, now), COMPLETED, outcome, now)
    reason = "a newer job with its key is waiting"
    if outcome.error:
        reason += f"; this one failed with {outcome.error['type']}: {outcome.error['message']}"
    ending = Outcome("cancelled", error=error_doc("Cancelled", reason))
    return _record(finish(doc, CANCELLED, now), CANCELLED, ending, now)


def _fail(doc: Doc, outcome: Outcome, now: float) -> Change:
    if has_retries(doc):
        used = doc.get("retry_count", 0)
        delay = retry_delay(doc, used) if outcome.delay is None else outcome.delay
        change, event = _wait(doc, FAILED, now + delay, now).also({"retry_count": used + 1}), "failed"
    elif _repeats(doc):
        change, event = _next_run(doc, now), "failed"
    else:
        change, event = finish(doc, TERMINATED, now), "terminated"
    return _record(change, event, outcome, now)


def _record(change: Change, event: str, outcome: Outcome, now: float) -> Change:
    change.event = event
    if outcome.result is None:
        change.unset += ("result",)
    else:
        change.set["result"] = outcome.result
    if (error := outcome.error) is None:
        change.unset += ("error",)
    else:
        change.set["error"] = error
        change.log = log_entry(event, f"{error['type']}: {error['message']}", now)
        if event != CANCELLED:
            change.set["failed"] = now
    return change


def _wait(doc: Doc, status: str, due: float, now: float) -> Change:
    return place({**doc, "due": due}, now).also({"status": status, "due": due})


def _repeats(doc: Doc) -> bool:
    repeat = doc.get("repeat", False)
    return repeat is True or bool(doc.get("repeat_count", 0) < repeat)


def _next_run(doc: Doc, now: float) -> Change:
    change = _wait(without(doc, GROUP_FIELDS), WAITING, now + option(doc, "repeat_delay"), now)
    change.also({"repeat_count": doc.get("repeat_count", 0) + 1}, "retry_count")
    change.to_back = True  # Or a repeat without a delay would starve its equals.
    return _leave_group(doc, change)


def _leave_group(doc: Doc, change: Change) -> Change:
    if "line" in doc:
        change.also({"todo": True}, *(name for name in GROUP_FIELDS if name not in change.set))
    return change


def _release(doc: Doc, outcome: Outcome, now: float) -> Change:
    """Let go of a job that a verb changed while it ran, or whose `on_cancel` has run."""
    status = doc["status"]
    if status in QUEUED:
        return _leave_group(doc, place(without(doc, GROUP_FIELDS), now, PARENTS))
    change = finish(doc, doc["outcome"] if status == GONE else status, doc["finished"])
    hook_ran = doc["gate"] == HOOK and outcome.kind == "completed"
    if status == GONE:
        change.set.update(status=GONE, at=now + GONE_KEPT)
        if hook_ran or "removed" in doc:
            change.set["gate"] = GONE
    elif hook_ran:
        change.set["gate"] = CLOSED
    return change
