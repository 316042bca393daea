"""Whether a job's `on_cancel` is owed, and what follows when it has run, failed or killed its worker."""

import math
from collections.abc import Mapping

from jobqueue.model.change import Change, log_entry
from jobqueue.model.document import CLOSED, ENDED, GONE, ISOLATED_AFTER, Doc, option
from jobqueue.model.gates import hide
from jobqueue.model.outcomes import Outcome

ANY_NAME = ""
RETRY_DELAYS = (1, 5, 30, 120)
KEPT_PAST_RETENTION = 30 * 86400.0


def is_owed(doc: Doc, known_since: Mapping[str, float]) -> bool:
    """Only for a job that ended once the queue knew of a hook for its name, or whose task had one when it was added."""
    since = min(known_since.get(name, math.inf) for name in (ANY_NAME, doc.get("name", ANY_NAME)))
    return doc["gate"] == ENDED and ("hooked" in doc or doc.get("finished", -math.inf) >= since)


def close(doc: Doc, now: float) -> Change:
    """Nothing more is owed, so a job that is hidden already loses what only the hook could have read."""
    return hide(doc, now) if doc["status"] == GONE else Change({"gate": CLOSED})


def after_run(doc: Doc, at_rest: Change, outcome: Outcome, now: float) -> Change:
    """`at_rest` brings the job back to where its hook is owed."""
    if outcome.kind == "returned" and outcome.error is not None:
        return after_death(doc, at_rest, now)
    if outcome.error is None:
        return _closed(doc, at_rest, now) if outcome.kind == "completed" else at_rest
    failures, cause = doc.get("hook_failures", 0), f"{outcome.error['type']}: {outcome.error['message']}"
    if outcome.kind != "failed" or failures >= len(RETRY_DELAYS):
        return _logged(_closed(doc, at_rest, now), f"on_cancel failed, and is given up: {cause}", now)
    at_rest.also(
        {"hook_failures": failures + 1, "hook_at": now + min(RETRY_DELAYS[failures], option(doc, "retry_delay"))}
    )
    return _logged(at_rest, f"on_cancel failed, and will be tried again: {cause}", now)


def after_death(doc: Doc, at_rest: Change, now: float) -> Change:
    if (deaths := doc.get("deaths", 0) + 1) > ISOLATED_AFTER:
        return _logged(_closed(doc, at_rest, now), "on_cancel is given up: its worker died each time", now)
    return _logged(at_rest.also({"deaths": deaths}), "its worker died during on_cancel", now)


def _closed(doc: Doc, at_rest: Change, now: float) -> Change:
    closing = close({**doc, **at_rest.set}, now)
    return at_rest.also(closing.set, *closing.unset)


def _logged(change: Change, message: str, now: float) -> Change:
    if "log" not in change.unset:  # Or the job is being erased.
        change.log = log_entry("on_cancel", message, now)
    return change
