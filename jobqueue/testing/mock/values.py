"""Documents and queries on their way into mongomock and out of it."""

import time
from collections.abc import Callable
from typing import Any

import bson
from bson import Timestamp

from jobqueue.model.document import Doc
from jobqueue.store.clock import DEADLINE_HAS_PASSED
from jobqueue.store.store import CODEC

_PER_SECOND = 2**24


class Stamp(int):
    """A BSON timestamp as a number, because mongomock cannot compare or sort timestamps."""

    _last = 0

    @classmethod
    def next(cls) -> "Stamp":
        """Unique and rising, as the server's are."""
        cls._last = max(cls._last, int(time.time()) * _PER_SECOND) + 1
        return cls(cls._last)


def to_mock(doc: Doc) -> Doc:
    """A copy with the types that a server would have received."""
    converted: Doc = _convert(_through_bson(doc), Timestamp, lambda stamp: Stamp(stamp.time * _PER_SECOND + stamp.inc))
    return converted


def from_mock(doc: Doc) -> Doc:
    """A copy with the types that a server would have sent."""
    return _through_bson(_convert(doc, Stamp, lambda stamp: Timestamp(*divmod(stamp, _PER_SECOND))))


def to_query(query: Doc) -> Doc:
    respelled: Doc = _respell(to_mock(query))
    return respelled


def _through_bson(doc: Doc) -> Doc:
    return bson.decode(bson.encode(doc, codec_options=CODEC), CODEC)


def _convert(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _convert(each, kind, convert) for key, each in value.items()}
    if isinstance(value, list):
        return [_convert(each, kind, convert) for each in value]
    return convert(value) if isinstance(value, kind) else value


def _respell(part: Any) -> Any:
    """Say in other words what mongomock lacks or gets wrong."""
    if isinstance(part, list):
        return [_respell(each) for each in part]
    if not isinstance(part, dict):
        return part
    part = {key: each if key == "$eq" else _respell(each) for key, each in part.items()}
    if part.get("$expr") == DEADLINE_HAS_PASSED["$expr"]:  # The mock has no clock but this process's.
        del part["$expr"]
    if part.get("$type") == "null":
        del part["$type"]
        part.update({"$eq": None, "$exists": True})
    elif part.get("$type") == "timestamp":
        part["$type"] = "long"
    elif isinstance(equal := part.get("$eq"), int | float):  # Python takes True for 1.
        part["$type"] = "bool" if isinstance(equal, bool) else "number"
    return part
