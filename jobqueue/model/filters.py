"""Which jobs a call is about."""

import time
from collections.abc import Mapping
from typing import Any

from jobqueue.model.calendar import to_instant
from jobqueue.model.document import VISIBLE, Doc
from jobqueue.model.errors import InvalidJob
from jobqueue.model.options import Check, one_of, spellings, suggest, text, texts
from jobqueue.model.quoting import quote
from jobqueue.model.values import DATA_LIMIT, encode, encode_key

_status = one_of(*VISIBLE)


def _instant(value: Any, name: str) -> float:
    return to_instant(value, time.time(), name)


def _paths(value: Any, name: str) -> Doc:
    if not isinstance(value, Mapping):
        raise InvalidJob(f"the filter {name} maps dotted paths to values, so it cannot be {quote(value)}")
    return {
        ".".join(map(encode_key, text(path, f"a path in {name}").split("."))): encode(wanted, name, DATA_LIMIT)
        for path, wanted in value.items()
    }


_CHECKS: dict[str, Check] = {
    "status": lambda value, name: [_status(each, name) for each in texts(value, name)],
    "name": text,
    "group": text,
    "tags": texts,
    "any_tags": texts,
    "error": text,
    "error_type": text,
    "created_before": _instant,
    "created_after": _instant,
    "failed_before": _instant,
    "failed_after": _instant,
    "data": _paths,
}
_SPELLINGS = spellings(_CHECKS)


def validate_filter(given: Mapping[str, Any]) -> Doc:
    checked = {}
    for spelling, value in given.items():
        name = _SPELLINGS.get(spelling)
        if name is None:
            raise InvalidJob(f"unknown filter {quote(spelling)}{suggest(spelling, _SPELLINGS)}")
        if name in checked:
            raise InvalidJob(f"the filter {name} is given twice")
        if value is None or (not (wanted := _CHECKS[name](value, spelling)) and wanted != 0):
            raise InvalidJob(f"the filter {spelling} is empty; leave it out to match every job")
        checked[name] = wanted
    return checked


def matches(doc: Doc, wanted: Doc) -> bool:
    """Whether a job in memory passes a validated filter. `store.selection` asks MongoDB the same."""
    return doc["status"] in VISIBLE and all(_passes(doc, name, value) for name, value in wanted.items())


def _passes(doc: Doc, name: str, wanted: Any) -> bool:
    match name:
        case "ids":
            return doc["_id"] in wanted
        case "status":
            return doc["status"] in wanted
        case "name" | "group":
            return bool(doc.get(name) == wanted)
        case "tags" | "any_tags":
            return (all if name == "tags" else any)(tag in doc.get("tags", ()) for tag in wanted)
        case "error":
            return "error" in doc and any(wanted in doc["error"][part] for part in ("type", "message"))
        case "error_type":
            return bool(doc.get("error", {}).get("type") == wanted)
        case "data":
            return all(_holds(doc.get("data"), path.split("."), value) for path, value in wanted.items())
    field, side = name.split("_")
    return field in doc and bool(doc[field] < wanted if side == "before" else doc[field] > wanted)


def _holds(value: Any, path: list[str], wanted: Any) -> bool:
    """As in MongoDB, a step into a list is a position in it, or a key of any of its mappings."""
    if not path:
        return _equal(value, wanted)
    key, *rest = path
    if isinstance(value, list):
        if key.isascii() and key.isdigit() and int(key) < len(value) and _holds(value[int(key)], rest, wanted):
            return True
        return any(_holds(item, path, wanted) for item in value if isinstance(item, dict))
    return isinstance(value, dict) and key in value and _holds(value[key], rest, wanted)


def _equal(first: Any, second: Any) -> bool:
    """Python alone takes True for 1."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_equal(item, second[key]) for key, item in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_equal, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)
