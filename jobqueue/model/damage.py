"""Recognising a document that was edited into nonsense, and setting it aside."""

from collections.abc import Callable
from typing import Any

from bson import Int64, Timestamp

from jobqueue.model.change import Change
from jobqueue.model.document import (
    DEFAULTS,
    ENDED,
    FINISHED,
    GONE,
    HELD_BACK,
    LEASED,
    LINE,
    PARENTS,
    QUEUED,
    READY,
    REQUEST,
    RESTING,
    TERMINATED,
    VISIBLE,
    Doc,
)
from jobqueue.model.gates import LOCKS, finish, without
from jobqueue.model.outcomes import error_doc

_NUMERIC = frozenset((int, float, Int64))
_LARGEST = 1e15
_NUMBERS = frozenset(
    (
        *("priority", "created", "due", "at", "started", "finished", "failed", "progress", "scheduled_for"),
        *("retry_max", "retry_delay", "retry_delay_max", "retention", "unique_for", "repeat_delay", "key_until"),
        *("retry_count", "process_count", "repeat_count", "deaths", "reports", "hook_failures", "hook_at"),
        "needed_until",
    )
)
_TEXTS = frozenset(
    (
        *("status", "outcome", "gate", "lane", "name", "group", "backoff", "token", "awaits"),
        *("unique", "key", "single_instance", "debounce", "solo"),
    )
)


def _is_number(value: Any) -> bool:
    return type(value) in _NUMERIC and -_LARGEST < value < _LARGEST


def _list_of(is_sound: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: type(value) is list and all(map(is_sound, value))


def _is_condition(value: Any) -> bool:
    match value:
        case [str(), wait]:
            return wait is None or _is_number(wait)
    return False


def _is_log_entry(value: Any) -> bool:
    match value:
        case {"date": date, "type": str(), "message": str()}:
            return _is_number(date)
    return False


_OTHERS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("tags", "parents", "seats"), _list_of(lambda value: type(value) is str)),
    "requires": _list_of(_is_condition),
    "log": _list_of(_is_log_entry),
    "state": lambda value: type(value) is dict,
    "error": lambda value: type(value) is dict and all(type(part) is str for part in value.values()),
    "seq": lambda value: type(value) is Timestamp,
    "timeout": lambda value: value is None or _is_number(value),
    "repeat": lambda value: type(value) is bool or _is_number(value),
    "persistent": lambda value: value is True,
}
_REQUIRED = frozenset(("status", "gate", "priority", "created", "due"))
# For each gate, the statuses that can stand at it and the fields that it needs.
_GATES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    **dict.fromkeys(HELD_BACK, (QUEUED, ("at",))),
    **dict.fromkeys(LEASED, ((*VISIBLE, GONE), ("at", "token"))),
    **dict.fromkeys(RESTING, ((*FINISHED, GONE), ("at",))),
    PARENTS: (QUEUED, ("at", "parents")),
    LINE: (QUEUED, ("at", "line", "group")),
    READY: (QUEUED, ("lane",)),
    REQUEST: ((GONE,), ()),
}


def damaged_fields(doc: Doc) -> list[str]:
    damaged = []
    for name, value in doc.items():  # Every claimed job passes through here, so the common checks are inline.
        if name in _TEXTS:
            if type(value) is not str:
                damaged.append(name)
        elif name in _NUMBERS:
            if type(value) not in _NUMERIC or not -_LARGEST < value < _LARGEST:
                damaged.append(name)
        elif name in _OTHERS and not _OTHERS[name](value):
            damaged.append(name)
    if damaged or not doc.keys() >= _REQUIRED:
        return [*damaged, *sorted(_REQUIRED - doc.keys())]
    if doc["gate"] not in _GATES:
        return ["gate"]
    statuses, needed = _GATES[doc["gate"]]
    if doc["status"] not in statuses:
        return ["status"]
    for name in needed:
        if name not in doc or doc[name] == []:
            return [name]
    return ["awaits"] if "awaits" in doc and doc["awaits"] not in doc.get("parents", ()) else damaged


def as_shown(doc: Doc, now: float) -> Doc:
    """The document itself if it is sound, else as it will be once it is set aside."""
    if not damaged_fields(doc):
        return doc
    shown = dict(doc)
    set_aside(doc, now).apply(shown)
    return shown


def set_aside(doc: Doc, now: float, cause: Exception | None = None) -> Change:
    """Terminate the job and reset what is damaged, so that it can be inspected and reanimated."""
    damaged = damaged_fields(doc)
    blank = {"priority": DEFAULTS["priority"], "created": now, "due": now}
    sound = without(doc, (*damaged, "retention"))
    change = finish(sound, TERMINATED, now)
    change.set.update({name: value for name, value in blank.items() if name not in sound}, gate=ENDED, failed=now)
    reason = ", ".join(f"{name} is {str(doc.get(name, 'missing'))[:60]!r}" for name in damaged) or repr(cause)
    change.set["error"] = error_doc("DamagedJob", f"the stored document is damaged: {reason}")
    change.to_back = "seq" in damaged or "seq" not in doc
    # Every lock, as `doc` may show only some of the job's fields.
    change.unset = (*LOCKS, "key", "orphan", *(name for name in damaged if name != "seq"))
    return change.announce(TERMINATED)
