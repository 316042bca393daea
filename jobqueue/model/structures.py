"""Dataclasses and pydantic models, seen as their fields, without loading pydantic for nothing."""

import dataclasses
import sys
from collections import deque
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any
from uuid import UUID

_SCALARS = frozenset({str, int, float, bool, bytes, type(None), Decimal, UUID, date, datetime})


def is_model(value: object) -> bool:
    kind: type = type(value)
    return is_model_type(kind)


@lru_cache(maxsize=1024)
def is_model_type(kind: type) -> bool:
    # If pydantic's models were never loaded, this cannot be one.
    models = sys.modules.get("pydantic.main")
    return models is not None and issubclass(kind, getattr(models, "BaseModel", ()))


def is_flat(model: Any) -> bool:
    return not model.__pydantic_extra__ and _SCALARS.issuperset(map(type, model.__dict__.values()))


def json_form(value: Any) -> Any:
    """One step towards what pydantic writes in JSON. The value itself where there is none that can be read back."""
    if isinstance(value, (set, frozenset, deque)):
        return list(value)
    if isinstance(value, Enum):
        return value.value
    # An iterator may never end, and a secret would be stored as asterisks.
    if isinstance(value, Iterator) or hasattr(type(value), "get_secret_value"):
        return value
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value)
    except (TypeError, ValueError):
        return value


def json_key(key: object) -> object:
    """A key as the text that pydantic writes for it, or else the key itself."""
    from pydantic_core import to_jsonable_python

    try:
        return next(iter(to_jsonable_python({key: None})))
    except (TypeError, ValueError):
        return key


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass or model, not copied; None for anything else."""
    kind: type = type(value)
    if (names := _field_names(kind)) is None:
        return None
    if is_model_type(kind):
        return {name: item for name, item in vars(value).items() if name in names} | (value.model_extra or {})
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


@lru_cache(maxsize=1024)
def _field_names(kind: Any) -> dict[str, None] | None:
    if hasattr(kind, "__dataclass_fields__"):
        return dict.fromkeys(field.name for field in dataclasses.fields(kind))
    return dict.fromkeys(kind.model_fields) if is_model_type(kind) else None


def expands_past(value: object, limit: int) -> bool:
    """Whether a copy would hold more than `limit` items.

    Ask before pydantic copies a value: it would follow every branch of an exponentially shared one.
    """
    counts: dict[int, int] = {}

    def count(item: Any) -> int:
        if id(item) in counts:
            return counts[id(item)]
        if isinstance(item, (list, tuple, set, frozenset, deque)):
            children: Any = item
        elif is_model(item) and is_flat(item):
            return len(item.__dict__)
        elif (fields := item if isinstance(item, dict) else fields_of(item)) is not None:
            children = fields.values()
        else:
            return 0
        counts[id(item)] = 0  # a cycle is reported by whoever copies it
        total = len(children)
        for child in children:
            if total > limit:
                break
            if type(child) not in _SCALARS:
                total += count(child)
        counts[id(item)] = total
        return total

    try:
        return count(value) > limit
    except RecursionError:
        return True
