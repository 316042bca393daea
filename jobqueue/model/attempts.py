"""What the end of an attempt does to a job. Workers, the reviewer and memory-only jobs share these rules."""

from jobqueue.model import hooks
from jobqueue.model.backoff import retry_delay
from jobqueue.model.change import Change, log_entry
from jobqueue.model.document import (
    ACTIVE,
    CANCELLED,
    COMPLETED,
    FAILED,
    FINISHED,
    GONE,
    GONE_KEPT,
    HOOK,
    ISOLATED_AFTER,
    PARENTS,
    QUEUED,
    RUN,
    TERMINATED,
    WAITING,
    Doc,
    option,
)
from jobqueue.model.gates import GROUP_FIELDS, LOCKS, finish, finish_while_running, hide, place, without
from jobqueue.model.outcomes import UNSTARTED, Outcome, error_doc

# Handed back because `sys.exit` ended the loop. A callback of any job may have called it, so it counts as a death.
EXITED = Outcome("returned", error=error_doc("SystemExit", "its worker's event loop was exited"))
_PARTICULAR = frozenset((*LOCKS, "key", "linked", "repeat", "retention", "deaths")) - {"token"}
# What users read of an attempt's end, as against where the job stands and what it holds.
_RECORD = frozenset(("status", "due", "failed", "error", "result", "retry_count", "repeat_count"))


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
        return release(doc, outcome, now)
    if "deaths" in doc and outcome.kind not in ("returned", "unstarted"):  # Its worker has outlived it.
        return _end(without(doc, ("deaths",)), outcome, now).also({}, "deaths")
    return _end(doc, outcome, now)


def abandon(doc: Doc, token: str, outcome: Outcome, now: float) -> Change | None:
    """Record the outcome of an attempt whose work goes on. The lease and the locks stay until `conclude`."""
    if doc.get("token") != token or doc["status"] != ACTIVE:
        return None
    ending = conclude(doc, token, outcome, now)
    assert ending is not None
    fields = {name: value for name, value in ending.set.items() if name in _RECORD}
    change = Change(fields, tuple({*_RECORD, "deaths"}.intersection(ending.unset)), ending.event, ending.log)
    change.to_back = ending.to_back
    if (status := ending.set.get("outcome", ending.set["status"])) in FINISHED:
        finishing = finish_while_running(doc, status, now)
        return change.also(finishing.set, *finishing.unset)
    return change if "repeat_count" in fields else change.also({"resumes": True})


def wait_for_key(doc: Doc, token: str, now: float) -> Change | None:
    """Undo the claim of a job whose `unique` key belonged to one that is still running."""
    if doc.get("token") != token:
        return None
    if doc["status"] != ACTIVE:
        return release(doc, UNSTARTED, now)
    change = _end({**without(doc, GROUP_FIELDS), "exclusive": True}, UNSTARTED, now)
    return _leave_group(doc, change.also({"exclusive": True}))


def _end(doc: Doc, outcome: Outcome, now: float) -> Change:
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
        case "returned" if outcome.error is not None:
            return after_death(doc, outcome, False, now)
        case "returned":
            return _hand_back(doc, now).announce(
                "", log_entry("returned", "handed back by a worker that was stopping", now)
            )
        case "unstarted":
            return _hand_back(doc, now).also({"process_count": doc["process_count"] - 1})


def after_death(doc: Doc, cause: Outcome, to_blame: bool, now: float) -> Change:
    """An active job whose worker has died. One that was isolated is always to blame."""
    assert cause.error is not None
    died = {**doc, "deaths": doc.get("deaths", 0) + 1}
    if to_blame or died["deaths"] > ISOLATED_AFTER:
        change = _fail(died, cause, now)
    else:
        entry = log_entry("stalled", f"{cause.error['message']}; no retry is used", now)
        change = _hand_back(died, now).announce("", entry)
    return change.also({"deaths": died["deaths"]}) if change.set["status"] in QUEUED else change


def _hand_back(doc: Doc, now: float) -> Change:
    return _wait(doc, WAITING, doc["due"], now)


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


def release(doc: Doc, outcome: Outcome, now: float) -> Change:
    """Let go of a job that stopped being active while its handler ran, or whose `on_cancel` has run."""
    status = doc["status"]
    if "resumes" in doc:
        return place(doc, now)
    if status in QUEUED:
        return _leave_group(doc, place(without(doc, GROUP_FIELDS), now, PARENTS))
    change = finish(doc, doc["outcome"] if status == GONE else status, doc["finished"])
    if status == GONE:
        change.set.update(status=GONE, at=now + GONE_KEPT)
    if "removed" in doc:
        hidden = hide(doc, now)
        return change.also(hidden.set, *hidden.unset)
    return hooks.after_run(doc, change, outcome, now) if doc["gate"] == HOOK else change
