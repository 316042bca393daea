"""How one key or scalar is stored when BSON cannot hold it as it is, and how it is read back."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from uuid import UUID

from bson import Binary, Code, DatetimeMS, Decimal128, ObjectId
from bson.binary import UUID_SUBTYPE

from jobqueue.model.calendar import EPOCH, to_datetime

# User-defined Binary subtypes. These and the key escapes are part of the stored format.
_INTEGER, _TEXT, _DECIMAL = 0x80, 0x81, 0x82

_ESCAPES = {ord(char): f"%{ord(char):02X}" for char in "%.\0"}
_ESCAPES |= {code: f"%{code:04X}" for code in range(0xD800, 0xE000)}
_UNSAFE = re.compile("[%.\0\ud800-\udfff]")
_ESCAPED = re.compile("%(00|2[45E]|D[89A-F][0-9A-F]{2})")
_MILLISECOND = timedelta(milliseconds=1)
_DECIMAL128_DIGITS, _DECIMAL128_BIAS = 34, 6176


def encode_key(key: str) -> str:
    """A key that is safe as one step of a dotted path: "a.b" is "a%2Eb", "$a" is "%24a" and "" is "%"."""
    key = str.__str__(key)
    if _UNSAFE.search(key):
        key = key.translate(_ESCAPES)
    return "%24" + key[1:] if key.startswith("$") else key or "%"


def decode_key(key: str) -> str:
    return "" if key == "%" else _ESCAPED.sub(lambda match: chr(int(match[1], 16)), key)


def encode_leaf(value: object) -> tuple[object, int]:
    """The stored form of a scalar and its size in BSON. Raises ValueError with the cause otherwise."""
    if isinstance(value, str):
        try:
            return str.__str__(value), len(str.encode(value)) + 5
        except UnicodeEncodeError:
            return _binary(str.encode(value, errors="surrogatepass"), _TEXT)
    if isinstance(value, int):
        number = int.__int__(value)
        if -(2**63) <= number < 2**63:
            return number, 4 if -(2**31) <= number < 2**31 else 8
        return _binary(number.to_bytes(number.bit_length() // 8 + 1, signed=True), _INTEGER)
    if isinstance(value, float):
        return float.__float__(value), 8
    if isinstance(value, datetime):
        return _instant(value), 8
    if isinstance(value, ObjectId):
        return value, 12
    if isinstance(value, UUID):
        return _binary(value.bytes, UUID_SUBTYPE)
    if isinstance(value, Decimal):
        return encode_decimal(value)
    if isinstance(value, bytes) and not isinstance(value, Binary):
        return bytes(value), len(value) + 5
    raise ValueError(f"is of type {type(value).__name__[:60]}, which cannot be stored")


def encode_decimal(value: Decimal) -> tuple[object, int]:
    text = Decimal.__str__(value)
    digits, _, exponent = text.lstrip("-").partition("E")
    whole, _, fraction = digits.partition(".")
    if len(digits) <= _DECIMAL128_DIGITS and len(exponent) <= 4 and whole.isdigit():
        # It surely fits, and bson's own conversion would go bit by bit, in Python.
        power = (int(exponent) if exponent else 0) - len(fraction) + _DECIMAL128_BIAS
        bits = (text[0] == "-") << 127 | power << 113 | int(whole + fraction)
        return Decimal128.from_bid(bits.to_bytes(16, "little")), 16
    native = _decimal128(text) if len(text) < 64 else None
    return _binary(text.encode(), _DECIMAL) if native is None else (native, 16)


def _binary(payload: bytes, subtype: int) -> tuple[Binary, int]:
    return Binary(payload, subtype), len(payload) + 5


def _instant(value: datetime) -> datetime:
    if value.utcoffset() is None:
        raise ValueError("is a naive datetime; give it a time zone")
    try:
        return EPOCH + datetime.__sub__(value, EPOCH) // _MILLISECOND * _MILLISECOND
    except OverflowError:
        raise ValueError("is a datetime outside the years 1 to 9999 in UTC") from None


@lru_cache(maxsize=1024)
def _decimal128(text: str) -> Decimal128 | None:
    try:
        native = Decimal128(text)
    except (ArithmeticError, ValueError):
        return None
    return native if str(native.to_decimal()) == text else None


def decode_leaf(stored: object) -> object:
    """The plain value of a stored scalar. What only another program would write becomes bytes or text."""
    if isinstance(stored, datetime):
        return stored.replace(tzinfo=UTC) if stored.tzinfo is None else _in_utc(stored)
    if isinstance(stored, ObjectId | UUID | Decimal):
        return stored
    if isinstance(stored, Binary):
        return _from_binary(bytes(stored), stored.subtype)
    if isinstance(stored, bytes):
        return stored
    if isinstance(stored, int):
        return int(stored)
    if isinstance(stored, Decimal128):
        try:
            return stored.to_decimal()
        except ArithmeticError:
            return Decimal("NaN")
    if isinstance(stored, DatetimeMS):
        return to_datetime(int(stored) / 1000)
    return str.__str__(stored) if isinstance(stored, Code) else str(stored)


def _in_utc(stored: datetime) -> datetime:
    try:
        return stored.astimezone(UTC)
    except OverflowError:
        return to_datetime(stored.timestamp())


def _from_binary(payload: bytes, subtype: int) -> object:
    try:
        if subtype == UUID_SUBTYPE:
            return UUID(bytes=payload)
        if subtype == _INTEGER:
            return int.from_bytes(payload, signed=True)
        if subtype == _TEXT:
            return payload.decode(errors="surrogatepass")
        if subtype == _DECIMAL:
            return Decimal(payload.decode())
    except (ArithmeticError, ValueError):
        pass
    return payload
