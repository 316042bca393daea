"""From words on the command line to the values that the queue takes. The queue checks them."""

from typing import Any

from jobqueue.admin.strict_json import STRICT_JSON
from jobqueue.cli.errors import Failure


def from_json(text: str, option: str) -> Any:
    try:
        return STRICT_JSON.decode(text)
    except (ValueError, RecursionError) as error:
        raise Failure(f"{option} is not valid JSON: {error}") from None


def number_or_word(text: str, **words: Any) -> Any:
    """A whole number, the meaning of one of `words`, or else the text itself."""
    return int(text) if text.removeprefix("-").isdecimal() else words.get(text.lower(), text)


def seconds(text: str) -> float:
    """A duration, read exactly as a job's is."""
    from jobqueue.model.durations import to_seconds

    return to_seconds(text, "the duration")
