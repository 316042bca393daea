"""One argument of a typed task: checked, made storable, and rebuilt."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from jobqueue.model.calendar import EPOCH
from jobqueue.model.errors import InvalidJob
from jobqueue.model.quoting import clip
from jobqueue.model.structures import expands_past, fields_of, is_model
from jobqueue.model.values import DATA_LIMIT, UnknownType, decode, encode

_CONFIG = ConfigDict(arbitrary_types_allowed=True)  # for ObjectId
_SCALARS: frozenset[type] = frozenset({str, int, float, bool, bytes, type(None)})
_MILLISECOND = timedelta(milliseconds=1)


class Argument:
    """Messages name the parameter and never show its value, which may be a secret."""

    def __init__(self, name: str, annotation: Any) -> None:
        self._name = name
        # Types that need neither checking nor converting.
        self._as_is = _SCALARS if annotation is Any else {kind for kind in _SCALARS if kind is annotation}
        self._adapter: TypeAdapter[Any] | None = None
        if annotation is not Any:
            # Wrapped, because pydantic takes no config for a bare model, dataclass or TypedDict.
            self._adapter = TypeAdapter(tuple[annotation], config=_CONFIG)
            if not self._adapter.pydantic_complete:
                self._adapter.rebuild(raise_errors=True)

    def pack(self, given: object) -> object:
        if type(given) in self._as_is:
            return given
        if self._adapter is None:
            stored = decode(encode(given, f"data.{self._name}", DATA_LIMIT))
            if _same(given, stored):
                return stored
            raise self._unequal(given, "annotate the parameter or pass JSON types")
        if type(given) not in _SCALARS:
            if isinstance(given, Iterator):  # checking would use it up, and it may never end
                raise self._unequal(given, "pass a list")
            if expands_past(given, DATA_LIMIT // 3):
                raise InvalidJob(f"Argument {self._name!r} is too large or too deeply nested to store.")
        try:
            (checked,) = self._adapter.validator.validate_python((given,), by_name=True)
        except Exception as error:
            raise InvalidJob(f"Argument {self._name!r} does not fit its annotation{_why(error)}.") from None
        if checked is given and type(given) in _SCALARS:
            return given
        return self._storable(self._adapter, given, checked)

    def _storable(self, adapter: TypeAdapter[Any], given: object, checked: object) -> object:
        # Native values can be matched by filters. JSON serves types that only know how to become text.
        for mode in ("python", "json"):
            try:
                (dumped,) = adapter.serializer.to_python(
                    (checked,), mode=mode, by_alias=False, round_trip=True, warnings=False
                )
            except Exception:  # a user's serializer may raise anything
                continue
            try:
                stored = encode(dumped, f"data.{self._name}", DATA_LIMIT, typed=True)
            except UnknownType:
                continue
            try:
                back = self.unpack(decode(stored))
            except InvalidJob:
                continue
            if _same(checked, back) and (given is checked or _same(given, back)):
                return decode(stored)  # afresh, as a validator may have changed the other copy
        raise self._unequal(given, "pass exactly the annotated type, without secret or excluded fields")

    def _unequal(self, given: object, advice: str) -> InvalidJob:
        kind = clip(type(given).__name__, 60)
        return InvalidJob(f"Argument {self._name!r} ({kind}) would not come back equal; {advice}.")

    def unpack(self, stored: object) -> Any:
        if self._adapter is None or type(stored) in self._as_is:
            return stored
        try:
            # Never strict: a strict date was checked when it was packed, and is text now.
            return self._adapter.validator.validate_python((stored,), strict=False, by_alias=True, by_name=True)[0]
        except Exception as error:
            raise InvalidJob(f"The stored argument {self._name!r} does not fit its annotation{_why(error)}.") from None


def _why(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return f" (a validator raised {type(error).__name__})"
    first = error.errors(include_url=False, include_input=False)[0]
    # A message may quote the input, unless pydantic made it from the annotation alone.
    quotes = first["type"] == "assertion_error" or {"error", "tag", "reason"} & set(first.get("ctx", ()))
    cause = first["type"].replace("_", " ") if quotes else first["msg"]
    place = ".".join(str(step)[:40] for step in first["loc"][1:])
    return (f" at {clip(place, 60)}" if place else "") + f" ({clip(cause, 100)})"


def _same(given: Any, back: Any) -> bool:
    """Equality, except that datetimes count to the millisecond and NaN is NaN."""
    if isinstance(given, Decimal) and given.is_nan():  # comparing a signalling NaN raises
        return str(given) == str(back)
    try:
        if given == back:
            return True
    except (ArithmeticError, TypeError, ValueError):
        pass
    if isinstance(given, datetime) and isinstance(back, datetime):
        return bool(given.tzinfo and back.tzinfo) and _milliseconds(given) == _milliseconds(back)
    if isinstance(given, float):
        return given != given and back != back
    if (fields := fields_of(back)) is not None:
        if isinstance(given, dict):  # a model may be given as its fields
            return True
        private = not is_model(given) or given.__pydantic_private__ == back.__pydantic_private__
        return type(given) is type(back) and private and _same(fields_of(given), fields)
    if isinstance(given, dict) and isinstance(back, dict):
        return given.keys() == back.keys() and all(_same(item, back[key]) for key, item in given.items())
    if any(isinstance(given, kind) and isinstance(back, kind) for kind in (list, tuple, deque)):
        return len(given) == len(back) and all(map(_same, given, back))
    return False


def _milliseconds(moment: datetime) -> int:
    return (moment.astimezone(UTC) - EPOCH) // _MILLISECOND
