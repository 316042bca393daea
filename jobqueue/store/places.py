"""A ready job's place in the order of starts: its priority, then its arrival."""

from typing import TypeAlias

from bson import Timestamp

from jobqueue.model.document import Doc

Place: TypeAlias = tuple[float, Timestamp]

FIRST = Timestamp(0, 0)


def place_of(doc: Doc) -> Place:
    return doc["priority"], doc["seq"]


def after(seq: object) -> Timestamp:
    return Timestamp(seq.time, seq.inc + 1) if isinstance(seq, Timestamp) else FIRST


def is_placed(doc: Doc) -> bool:
    """False for a damaged job, and for news that does not say where its job stands."""
    priority = doc.get("priority")
    numeric = isinstance(priority, int | float) and not isinstance(priority, bool) and priority == priority
    return numeric and type(doc.get("seq")) is Timestamp and type(doc.get("lane")) is str
