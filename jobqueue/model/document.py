"""The vocabulary of a stored job. `docs/storage.md` lists every field."""

from enum import StrEnum
from typing import Any, Final, TypeAlias

Doc: TypeAlias = dict[str, Any]


class Status(StrEnum):
    """A job's status. Members equal their text: `job.status == "waiting"`."""

    CREATED = "created"
    WAITING = "waiting"
    ACTIVE = "active"
    FAILED = "failed"
    COMPLETED = "completed"
    TERMINATED = "terminated"
    CANCELLED = "cancelled"


# Documents hold plain text, which encodes and compares faster than enum members.
CREATED: Final = "created"
WAITING: Final = "waiting"
ACTIVE: Final = "active"
FAILED: Final = "failed"
COMPLETED: Final = "completed"
TERMINATED: Final = "terminated"
CANCELLED: Final = "cancelled"
GONE: Final = "gone"  # Hidden from users, kept a while for waiters and dependants. Also a gate.

QUEUED: Final = (WAITING, FAILED)
UNFINISHED: Final = (WAITING, ACTIVE, FAILED)
UNSUCCESSFUL: Final = (TERMINATED, CANCELLED)
FINISHED: Final = (COMPLETED, *UNSUCCESSFUL)
VISIBLE: Final = (*UNFINISHED, *FINISHED)

# A gate says what a job waits for. A job passes the first five in this order.
PARENTS: Final = "parents"
TIME: Final = "time"
KEY: Final = "key"
LINE: Final = "line"
READY: Final = "ready"
RUN: Final = "run"
DONE: Final = "done"  # Completed.
ENDED: Final = "ended"  # Terminated or cancelled, and `on_cancel` may be owed.
HOOK: Final = "hook"  # A worker is running `on_cancel`.
CLOSED: Final = "closed"  # `on_cancel` has run, or is not owed.
REQUEST: Final = "request"  # A keyed add from a transaction, to be merged after its commit.

HELD_BACK: Final = (PARENTS, TIME, KEY, LINE)
LEASED: Final = (RUN, HOOK)
RESTING: Final = (DONE, ENDED, CLOSED, GONE)

# Values of `rev`; `store.ranges` explains them. The first is that of a job that became ready in bulk, until it changes.
BULK: Final = ":ready:bulk"
BULK_FROM: Final = 100  # Fewer jobs than this are not worth a range, nor the fence that any other change then needs.
RANGE_CLAIM: Final = "active:range:"  # Followed by a stamp. The job may still be stored as BULK.

PRIORITIES: Final = {"lowest": 60, "low": 50, "normal": 40, "medium": 30, "high": 20, "highest": 10}

# An option that was never given is not stored, so these values are part of the stored format.
DEFAULTS: Final[Doc] = {
    "priority": PRIORITIES["normal"],
    "timeout": 300,
    "retry_max": 3,
    "retry_delay": 600,
    "backoff": "linear",
    "retention": 180 * 86400,
    "repeat": False,
    "repeat_delay": 300,
    "on_parent_failure": "cancel",
    "persistent": True,
}

SUSPECT_AFTER: Final = 2  # Deaths of its worker; `model.deaths` explains both.
ISOLATED_AFTER: Final = 3

LOG_ENTRIES: Final = 100
GONE_KEPT: Final = 120.0
LAST_INSTANT: Final = 253402300799.0  # The end of the year 9999.


def option(doc: Doc, name: str) -> Any:
    return doc.get(name, DEFAULTS.get(name))


def shown_status(doc: Doc) -> str:
    """The status, or for a hidden job how it finished."""
    status: str = doc["status"]
    return doc.get("outcome", CANCELLED) if status == GONE else status


def is_range_claim(doc: Doc) -> bool:
    return str(doc.get("rev")).startswith(RANGE_CLAIM)


def is_suspect(doc: Doc) -> bool:
    return bool(doc.get("deaths", 0) >= SUSPECT_AFTER)


def solo_key(doc: Doc) -> str | None:
    """The lock that lets one job run and one wait. Each kind of key has its own set."""
    if "debounce" in doc:
        return f"debounce:{doc['debounce']}"
    if "single_instance" in doc:
        return f"single:{doc['single_instance']}"
    return unique_solo(doc) if "exclusive" in doc else None


def unique_solo(doc: Doc) -> str:
    """A `unique` job takes this lock only when a finished job's handler and the key's next job would overlap."""
    return f"unique:{doc.get('unique')}"


def lane_of(name: str | None, conditions: list[str], suspect: bool = False) -> str:
    """Jobs in one lane can all be taken by the same workers. A suspect's ends in an empty condition."""
    return "\0".join([name or "", *conditions, *[""] * suspect])


def split_lane(lane: str) -> tuple[str | None, list[str]]:
    name, *conditions = lane.split("\0")
    return name or None, list(filter(None, conditions))


def is_suspect_lane(lane: str) -> bool:
    return lane.endswith("\0")
