"""Typed filters as the queue's arguments. None is dropped, as that would select jobs that were not meant."""

from collections.abc import Iterable, Sequence
from typing import Any

from jobqueue.admin.strict_json import STRICT_JSON
from jobqueue.model.errors import InvalidJob
from jobqueue.model.quoting import quote


class GivenTwice(InvalidJob):
    """Two filters of which only one could apply."""


def only_value(name: str, values: Sequence[str]) -> str:
    if len(set(values)) > 1:
        raise GivenTwice(f"the filter {name} takes one value")
    return values[0]


def data_filter(texts: Iterable[str]) -> dict[str, Any]:
    """Each text is `path=value`, or a JSON object of paths and values."""
    wanted: dict[str, Any] = {}
    for text in texts:
        for path, value in _paths(text.strip()).items():
            if path in wanted:
                raise GivenTwice(f"the data filter names the path {quote(path)} twice")
            wanted[path] = value
    return wanted


def _paths(text: str) -> dict[str, Any]:
    if text.startswith("{"):
        try:
            if paths := STRICT_JSON.decode(text):
                return dict(paths)
        except (ValueError, RecursionError) as error:
            raise InvalidJob(f"the data filter is not valid JSON: {error}") from None
    path, _, value = (part.strip() for part in text.partition("="))
    if not path or not value:
        raise InvalidJob(f"the data filter takes path=value, such as user.id=7, or a JSON object, not {quote(text)}")
    try:
        return {path: STRICT_JSON.decode(value)}
    except (ValueError, RecursionError):
        return {path: value}
