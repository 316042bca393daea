"""The options that select jobs."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from typer import Option

import jobqueue
from jobqueue.admin.filter_text import GivenTwice, data_filter, only_value
from jobqueue.cli.errors import Failure, Usage
from jobqueue.cli.groups import given
from jobqueue.cli.values import seconds

# Every filter is a list here, as the parser would silently keep only the last of a single value.
Values = list[str] | None


def stored_statuses() -> list[str]:
    return [status.value for status in jobqueue.Status if status != "created"]


def _option(metavar: str, help: str, *names: str, **more: Any) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="Filters", **more)


@dataclass
class Filters:
    status: Annotated[
        Values, _option("STATUS", "Any of these: repeat it, or use commas.", autocompletion=stored_statuses)
    ] = None
    name: Annotated[Values, _option("TEXT", "With this name.")] = None
    group: Annotated[Values, _option("TEXT", "In this group.")] = None
    tags: Annotated[Values, _option("TEXT", "With all of these tags.", "--tag", "--tags")] = None
    any_tags: Annotated[Values, _option("TEXT", "With any of these.", "--any-tag", "--any-tags")] = None
    error: Annotated[Values, _option("TEXT", "With this in the error's type or message; case counts.")] = None
    error_type: Annotated[Values, _option("TYPE", "With exactly this type of error.")] = None
    created_before: Annotated[Values, _option("WHEN", "An age such as 2h, or 2030-01-31T09:00Z.")] = None
    created_after: Annotated[Values, _option("WHEN", "Added since then.")] = None
    failed_before: Annotated[Values, _option("WHEN", "Last failed before then.")] = None
    failed_after: Annotated[Values, _option("WHEN", "Last failed since then.")] = None
    data: Annotated[Values, _option("PATH=VALUE", "With this value, such as user.id=7.")] = None

    def wanted(self) -> dict[str, Any]:
        """The queue's keyword arguments. An empty value is passed on, for the queue to refuse."""
        wanted = given(self)
        try:
            for name, values in wanted.items():
                option = f"--{name.replace('_', '-')}"
                if name == "status":
                    wanted[name] = [each.strip() for value in values for each in value.split(",")]
                elif name == "data":
                    wanted[name] = data_filter(values)
                elif name.endswith(("_before", "_after")):
                    wanted[name] = _instant(only_value(option, values), option)
                elif name not in ("tags", "any_tags"):
                    wanted[name] = only_value(option, values)
        except GivenTwice as error:
            raise Usage(error) from None
        return wanted


def _instant(text: str, option: str) -> datetime:
    try:
        moment: datetime | None = datetime.fromisoformat(text)
    except ValueError:
        moment = _ago(text)
    if moment is None or moment.tzinfo is None:
        raise Failure(
            f"{option} takes an age with its unit, such as 2h, or a time with its offset, "
            f"such as 2030-01-31T09:00Z, not {text!r}"
        )
    return moment


def _ago(text: str) -> datetime | None:
    """A bare number is no age: it may be meant as a year, or as days."""
    length = text.removesuffix("ago").strip()
    try:
        return datetime.now(UTC) - timedelta(seconds=seconds(length)) if length[-1:].isalpha() else None
    except (ValueError, OverflowError):
        return None
