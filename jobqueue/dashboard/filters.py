"""A filter of jobs, between a page's query and the arguments of the queue's methods."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from starlette.datastructures import QueryParams

from jobqueue import InvalidJob
from jobqueue.admin.filter_text import data_filter, only_value

STATUSES = ("waiting", "active", "failed", "completed", "terminated", "cancelled")
FAILURES = ("failed", "terminated")

LABELS = {
    "status": "Status",
    "name": "Name",
    "error": "Error contains",
    "error_type": "Error type",
    "group": "Group",
    "tags": "Has all tags",
    "any_tags": "Has any tag",
    "data": "Data",
    "created_after": "Created after",
    "created_before": "Created before",
    "failed_after": "Failed after",
    "failed_before": "Failed before",
}
LISTS = ("status", "tags", "any_tags", "data")
_AGO = re.compile(r"([0-9]{1,5}) *([smhd])(?: ago)?")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


@dataclass(frozen=True)
class Filter:
    """The fields as they were typed, without the blank ones."""

    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, query: QueryParams, *others: str) -> Self:
        """Any field but a filter's or one of `others` is refused: ignoring a slip would select more jobs."""
        pairs = [(name, value) for name, value in dict.fromkeys(query.multi_items()) if name not in others]
        for name, _ in pairs:
            if name not in LABELS:
                raise InvalidJob(f"There is no filter “{name[:100]}”. The filters are {', '.join(LABELS)}.")
        return cls(tuple(pair for pair in pairs if pair[1]))

    @property
    def query(self) -> dict[str, list[str]]:
        return {name: values for name in LABELS if (values := [v for key, v in self.pairs if key == name])}

    @property
    def statuses(self) -> list[str]:
        return self.query.get("status", [])

    @property
    def narrows(self) -> bool:
        """Whether it asks for more than a status."""
        return any(name != "status" for name, _ in self.pairs)

    def with_statuses(self, statuses: Iterable[str]) -> Self:
        rest = (pair for pair in self.pairs if pair[0] != "status")
        return type(self)((*(("status", status) for status in statuses), *rest))

    def arguments(self, now: datetime) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, values in self.query.items():
            if name in LISTS:
                found[name] = data_filter(values) if name == "data" else values
            else:
                value = only_value(name, values)
                found[name] = instant(value, name, now) if name.endswith(("_after", "_before")) else value
        return found


def instant(text: str, name: str, now: datetime) -> datetime:
    if ago := _AGO.fullmatch(text.strip()):
        return now - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    try:
        date = datetime.fromisoformat(text.strip())
    except ValueError:
        date = None
    if date is None or date.tzinfo is None:
        raise InvalidJob(
            f"{name} takes a time ago such as 15m, 2h or 7d, or a time with its offset such as "
            f"2030-01-31T09:00Z, not “{text[:100]}”."
        )
    return date
