"""A job's data, result and state, stored as native BSON so that people and filters can read them."""

import base64
import math
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from bson import DBRef

from jobqueue.model.errors import InvalidJob
from jobqueue.model.leaves import decode_key, decode_leaf, encode_decimal, encode_key, encode_leaf
from jobqueue.model.quoting import clip, quote
from jobqueue.model.structures import expands_past, fields_of, is_flat, is_model_type, json_form, json_key

__all__ = ["DATA_LIMIT", "RESULT_LIMIT", "STATE_LIMIT", "clip", "decode", "encode", "encode_key", "to_json"]

DATA_LIMIT = 8 * 2**20
RESULT_LIMIT = 4 * 2**20
STATE_LIMIT = 2**20
NESTING_LIMIT = 64

_PLAIN = frozenset({str, int, float, bool, type(None)})
_WORTH_REMEMBERING = 256  # bytes

# By id: a container (kept, so that its id is not reused), its stored form, its size and its depth.
_Seen = dict[int, tuple[object, object, int, int]]


class UnknownType(InvalidJob):
    """A typed value holds something that only its annotation may know how to store."""


class _TooLarge(Exception):
    pass


class _Refused(Exception):
    """Collects its path on the way out, so that the walk pays nothing for it."""

    def __init__(self, cause: str, *, for_type: bool = False) -> None:
        self.cause = cause
        self.for_type = for_type
        self.steps: list[tuple[object, str | int]] = []

    def explain(self, field: str) -> str:
        path, cause, passed = field, self.cause, set()
        for container, key in reversed(self.steps):
            if id(container) in passed:
                cause = "refers back to a value that contains it"
                break
            passed.add(id(container))
            path += f".{key[:40]}" if isinstance(key, str) and key.isidentifier() else f"[{quote(key)}]"
        return f"{clip(path, 100)} {cause}."


def encode(value: object, field: str, limit: int, *, typed: bool = False) -> Any:
    """A BSON-safe copy of at most `limit` bytes. `field` names the value in an error.

    With `typed`, and within a model, what has no native form is stored as pydantic writes it in JSON.
    """
    if value is None or value is True or value is False:
        return value
    try:
        stored, room = _walk(value, limit, 0, {}, typed)
        if room >= 0:
            return stored
    except _Refused as refusal:
        raise (UnknownType if typed and refusal.for_type else InvalidJob)(refusal.explain(field)) from None
    except _TooLarge:
        pass
    size = f"{limit // 2**20} MiB" if limit % 2**20 == 0 else f"{limit:,} bytes"
    raise InvalidJob(f"{clip(field, 100)} is larger than the limit of {size}.")


def _walk(value: Any, room: int, depth: int, seen: _Seen, typed: bool) -> tuple[Any, int]:
    """The stored form of a value, and how many of the `room` bytes are left after it."""
    kind: type = type(value)
    if kind is str and value.isascii():
        return value, room - len(value) - 5
    if kind is int and -0x8000_0000 <= value <= 0x7FFF_FFFF:
        return value, room - 4
    if kind is float:
        return value, room - 8
    if kind is bool or value is None:
        return value, room - (kind is bool)
    if kind is Decimal:
        number, size = encode_decimal(value)
        return number, room - size
    # A shared branch is walked once, or a small structure could take for ever to refuse.
    if seen and (known := seen.get(id(value))) and depth <= known[3]:
        return known[1], room - known[2]

    content = value
    if kind is not dict and kind is not list:
        if is_model_type(kind):
            content, typed = _dump(value, room), True
        elif (fields := fields_of(value)) is not None:
            content = fields
        if not isinstance(content, (dict, list, tuple)):
            return _leaf(content, room, depth, seen, typed)
    if depth >= NESTING_LIMIT:
        raise _Refused(f"is nested more than {NESTING_LIMIT} levels deep")

    stored: Any
    key: Any = 0
    left = room - 5
    try:
        if isinstance(content, dict):
            stored = {}
            for key, item in content.items():
                if type(key) is str and key.isidentifier() and key.isascii():
                    name = key
                    left -= len(key) + 2
                else:
                    name = _key(key, left, typed)
                    left -= len(name.encode()) + 2
                if type(item) is str and item.isascii():  # the commonest cases, without a call
                    stored[name] = item
                    left -= len(item) + 5
                elif type(item) is int and -0x8000_0000 <= item <= 0x7FFF_FFFF:
                    stored[name] = item
                    left -= 4
                else:
                    stored[name], left = _walk(item, left, depth + 1, seen, typed)
                if left < 0:
                    raise _TooLarge
        else:
            stored = []
            left -= _index_bytes(len(content))
            for key, item in enumerate(content):  # noqa: B007 (names the item in a refusal)
                if left < 0:
                    raise _TooLarge
                item, left = _walk(item, left, depth + 1, seen, typed)
                stored.append(item)
    except _Refused as refusal:
        refusal.steps.append((value, key))
        raise
    if room - left > _WORTH_REMEMBERING:
        seen[id(value)] = (value, stored, room - left, depth)
    return stored, left


def _dump(model: Any, room: int) -> Any:
    if not is_flat(model) and expands_past(model, room // 3):
        raise _TooLarge
    try:
        return model.model_dump(warnings=False)
    except Exception as error:  # a user's serializer may raise anything
        raise _Refused(f"is a model that pydantic cannot dump ({clip(str(error), 80)})") from None


def _leaf(value: object, room: int, depth: int, seen: _Seen, typed: bool) -> tuple[object, int]:
    if value is None or isinstance(value, bool):  # from a root model
        return value, room - (value is not None)
    if isinstance(value, (str, bytes)) and len(value) > room:
        raise _TooLarge
    try:
        stored, size = encode_leaf(value)
    except ValueError as error:
        if not typed or (simpler := json_form(value)) is value:
            raise _Refused(str(error), for_type=True) from None
        return _walk(simpler, room, depth, seen, typed)
    return stored, room - size


def _key(key: object, room: int, typed: bool) -> str:
    if typed and not isinstance(key, str):
        key = json_key(key)
    if not isinstance(key, str):
        raise _Refused("has a key that is not text", for_type=True)
    if len(key) > room:
        raise _TooLarge
    return encode_key(key)


def _index_bytes(length: int) -> int:
    """BSON gives each item of an array a type byte and its index as text."""
    total, power = 3 * length, 10
    while length > power:
        total += length - power
        power *= 10
    return total


def decode(stored: Any) -> Any:
    """A fresh copy of a stored value in plain types. Never raises, whoever wrote it."""
    kind = type(stored)
    if kind in _PLAIN:
        return stored
    if kind is dict:
        value = {}
        for key, item in stored.items():
            value[decode_key(key) if "%" in key else key] = item if type(item) in _PLAIN else decode(item)
        return value
    if kind is list:
        return [item if type(item) in _PLAIN else decode(item) for item in stored]
    if kind is DBRef:
        return decode(dict(stored.as_doc()))
    return decode(dict(stored)) if isinstance(stored, Mapping) else decode_leaf(stored)


def to_json(value: Any) -> Any:
    """A decoded value in types that any JSON writer takes. For display: it cannot be read back."""
    if isinstance(value, dict):
        return {to_json(str(key)): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, int):
        # Python refuses to print a very long integer in decimal.
        return value if value.bit_length() <= 2000 else hex(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value).replace("nan", "NaN").replace("inf", "Infinity")
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return None if value is None else str(value).encode(errors="backslashreplace").decode()
