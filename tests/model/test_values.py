import json
import re
import tracemalloc
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import IntEnum, StrEnum
from uuid import UUID

import bson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from jobqueue.model.errors import InvalidJob
from jobqueue.model.values import DATA_LIMIT, clip, decode, encode, encode_key, to_json

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
OPTIONS = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)

pieces = st.sampled_from(["%", "2E", "25", "D800", ".", "$", "\0", "\ud83d", "\ude00", "é", "a", "$ref"])
texts = st.text(max_size=5) | st.lists(pieces, max_size=4).map("".join)
leaves = st.one_of(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    st.sampled_from([2**31, -(2**31), 2**63, -(2**63), -(2**63) - 1, 2**200]),
    st.binary() | st.uuids() | st.decimals(allow_nan=False),
    st.binary(min_size=12, max_size=12).map(bson.ObjectId),
    st.datetimes().map(lambda moment: moment.replace(microsecond=123_000, tzinfo=UTC, fold=0)),
)
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=15)


def read(stored, options=OPTIONS):
    return decode(bson.decode(bson.encode({"v": stored}), options)["v"])


def trip(value, options=OPTIONS):
    return read(encode(value, "data", DATA_LIMIT), options)


def nested(depth, copies=1):
    value = 1
    for _ in range(depth):
        value = [value] * copies
    return value


class Box(BaseModel):
    content: object


@dataclass
class Point:
    x: object


@seeded
@given(values)
def test_values_come_back_equal_and_can_be_shown(value):
    back = trip(value)
    assert repr(back) == repr(value)
    json.dumps(to_json(back), allow_nan=False, ensure_ascii=False).encode()


@seeded
@given(values)
def test_the_limit_is_the_exact_bson_size(value):
    value = {"v": [value] * 12}
    size = len(bson.encode(encode(value, "data", DATA_LIMIT)))
    encode(value, "data", size)
    with pytest.raises(InvalidJob, match="data is larger"):
        encode(value, "data", size - 1)


@seeded
@given(texts)
def test_a_key_is_one_step_of_a_path(key):
    name = encode_key(key)
    assert re.fullmatch("[^$.\0][^.\0]*", name)
    assert encode({key: 1}, "state", 1000) == {name: 1}


@pytest.mark.parametrize("text", ["1.50", "-0", "1E+9999", "1E+6144", "0." + "1" * 50, "NaN", "sNaN12"])
def test_decimals_keep_their_digits(text):
    assert str(trip(Decimal(text))) == text


@seeded
@given(st.integers(-(10**36), 10**36), st.integers(-40, 5) | st.integers(-1100, 1100))
def test_a_decimal_has_the_bits_that_bson_gives_it(coefficient, exponent):
    value = Decimal(f"{coefficient}E{exponent}")
    stored = encode(value, "data", 100)
    assert stored == (bson.Decimal128(value) if abs(coefficient) < 10**34 else bson.Binary(str(value).encode(), 0x82))


@pytest.mark.parametrize(
    "build",
    [
        lambda: [Decimal(number) / 100 for number in range(400_000)],
        lambda: [Box(content=f"number {number}") for number in range(300_000)],
    ],
    ids=["decimals", "models"],
)
def test_many_small_values_are_refused_without_the_slow_conversions(build, monkeypatch):
    monkeypatch.delattr("bson.decimal128._decimal_to_128")
    monkeypatch.delattr("jobqueue.model.values.expands_past")
    with pytest.raises(InvalidJob, match="8 MiB"):
        trip(build())


def test_ordinary_values_are_stored_natively_as_a_copy():
    value = {"to": {"first-name": "Zoë"}, "items": [1, 2.5, None]}
    stored = encode(value, "data", 1000)
    assert stored == value
    assert stored["items"] is not value["items"]
    assert decode(stored)["items"] is not stored["items"]


def test_richer_types_become_plain():
    colour, level = StrEnum("Colour", "red").red, IntEnum("Level", "low").low
    back = trip({colour: (colour, level, Box(content=Point(1)), Point((2,)))})
    assert repr(back) == repr({"red": ["red", 1, {"content": {"x": 1}}, {"x": [2]}]})


@pytest.mark.parametrize("aware", [False, True])
def test_datetimes_come_back_in_utc_to_the_millisecond(aware):
    moment = datetime(2030, 1, 1, 2, 0, 0, 123_999, timezone(timedelta(hours=2)))
    back = trip(moment, OPTIONS.with_options(tz_aware=aware))
    assert repr(back) == repr(datetime(2030, 1, 1, 0, 0, 0, 123_000, UTC))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"items": [0, 1, 2, {"when": datetime(2030, 1, 1)}]}, "data.items[3].when is a naive"),
        ({"a b": {1}}, "data['a b'] is of type set"),
        (Point(date(2030, 1, 1)), "data.x is of type date"),
        (Box(content=[SecretStr("a")]), "data.content[0] is of type SecretStr"),
        (Box(content=object()), "data.content is of type object"),
        ({"a": {1: 2}}, "data.a[1] has a key that is not text"),
        (datetime.max.replace(tzinfo=timezone(-timedelta(hours=1))), "outside the years"),
        (bson.Binary(b"1", 0x80), "type Binary"),
    ],
)
def test_refusals_give_the_path(value, message):
    with pytest.raises(InvalidJob, match=re.escape(message)):
        encode(value, "data", DATA_LIMIT)


def test_nesting_and_cycles():
    deepest = nested(64)
    assert trip(deepest) == deepest
    for value in (nested(65), nested(10_000), [deepest[0], deepest]):
        with pytest.raises(InvalidJob, match="more than 64"):
            trip(value)
    cycle = {"a": []}
    cycle["a"].append(cycle)
    with pytest.raises(InvalidJob, match=re.escape("data.a[0] refers back")):
        trip(cycle)


@pytest.mark.parametrize(
    "build",
    [lambda: nested(60, 2), lambda: Box(content=nested(60, 2)), lambda: "é" * 10**7, lambda: [0] * 2_000_000],
)
def test_huge_values_are_refused_in_little_memory(build):
    value = build()
    tracemalloc.start()
    try:
        with pytest.raises(InvalidJob, match="8 MiB"):
            trip(value)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (bson.DBRef("users", 1), {"$ref": "users", "$id": 1}),
        (bson.DatetimeMS(2**62), datetime.max.replace(microsecond=999_000, tzinfo=UTC)),
        (bson.Binary(b"\xff", 0x81), b"\xff"),
        (bson.Binary(b"x", 0x82), b"x"),
        (bson.Code("f()"), "f()"),
        (bson.Timestamp(1, 2), "Timestamp(1, 2)"),
        ({"100%": 1}, {"100%": 1}),
    ],
)
def test_foreign_bson_is_readable(stored, expected):
    assert repr(read(stored)) == repr(expected)


def test_to_json():
    value = [datetime(2030, 1, 1, tzinfo=UTC), b"hi", UUID(int=0), Decimal("1.50"), float("nan"), True]
    assert to_json(value) == ["2030-01-01T00:00:00+00:00", "aGk=", str(UUID(int=0)), "1.50", "NaN", True]
    assert to_json(16**5000) == "0x1" + "0" * 5000


def test_clip():
    assert [clip(text, 3) for text in ("abc", "abcd", "a\ud800")] == ["abc", "ab…", "a\ufffd"]
