"""What the dashboard can do to jobs, and which jobs a form aims it at."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from starlette.datastructures import QueryParams

from jobqueue import InvalidJob
from jobqueue.admin import commands
from jobqueue.admin.states import Seen
from jobqueue.dashboard.filters import Filter
from jobqueue.dashboard.jobs import Row

_SEEN = re.compile(r"([a-z]+)\.([0-9]{1,18})\.(.+)", re.DOTALL)
_MOST_IDS = 200


@dataclass(frozen=True)
class Verb:
    """A command with its words. `option` is the one argument that the form may give it."""

    key: str
    command: commands.Command
    label: str
    doing: str
    done: str
    effect: str
    option: str | None = None

    @property
    def destructive(self) -> bool:
        return not self.command.starts_work

    @property
    def statuses(self) -> tuple[str, ...]:
        return self.command.statuses

    def statuses_in(self, chosen: Filter) -> list[str]:
        return self.command.statuses_among(chosen.statuses)


VERBS = {
    verb.key: verb
    for verb in (
        Verb(
            "retry",
            commands.REANIMATE,
            "Retry",
            "Retrying",
            "Queued again",
            "They are queued again with fresh retries, and so are dependants that were cancelled on their account.",
            "spread",
        ),
        Verb(
            "run-now",
            commands.RUN_NOW,
            "Run now",
            "Dropping the delay of",
            "Dropped the delay of",
            "Those that are delayed become due. The others stay as they are.",
            "spread",
        ),
        Verb(
            "cancel",
            commands.CANCEL,
            "Cancel",
            "Cancelling",
            "Cancelled",
            "They end as cancelled, running handlers are stopped, and jobs that need them are cancelled too.",
            "reason",
        ),
        Verb(
            "terminate",
            commands.TERMINATE,
            "Terminate",
            "Terminating",
            "Terminated",
            "They end as terminated, running handlers are stopped, and jobs that need them are cancelled.",
            "reason",
        ),
        Verb(
            "remove",
            commands.REMOVE,
            "Remove",
            "Removing",
            "Removed",
            "They are deleted with their data, and running handlers are stopped. This cannot be undone.",
        ),
    )
}


def seen_field(job: Row | Seen) -> str:
    """The state in which a page shows a job, for its forms to send back."""
    return f"{job.status}.{job.starts}.{job.id}"


def _read_seen(text: str) -> Seen:
    if not (found := _SEEN.fullmatch(text)):
        raise InvalidJob("This form does not say in which state it showed the job. Load its page again.")
    return Seen(found[3], found[1], int(found[2]))


@dataclass(frozen=True)
class Order:
    """A verb, for the jobs in `ids` or else for the whole filter. With `ids`, the filter is only the way back."""

    verb: Verb
    ids: list[str]
    seen: dict[str, Seen]
    filter: Filter

    @classmethod
    def of(cls, form: QueryParams) -> "Order":
        chosen = Filter.of(form, "verb", "scope", "id", "seen", "as_of", "digest", "again", "spread", "reason", "back")
        if (verb := VERBS.get(form.get("verb", ""))) is None:
            raise InvalidJob(f"The verb must be one of {', '.join(VERBS)}.")
        ids = list(dict.fromkeys(form.getlist("id")))
        if form.get("scope") != "filter":
            if not 0 < len(ids) <= _MOST_IDS:
                raise InvalidJob(f"Select from 1 to {_MOST_IDS} jobs first.")
            return cls(verb, ids, {seen.id: seen for seen in map(_read_seen, form.getlist("seen"))}, chosen)
        if not chosen.pairs:
            raise InvalidJob("Choose a status or another filter first: an empty filter never means every job.")
        if not verb.statuses_in(chosen):
            raise InvalidJob(f"{verb.label} applies only to jobs that are {', '.join(verb.statuses)}.")
        return cls(verb, [], {}, chosen)

    @property
    def reach(self) -> Filter:
        return self.filter.with_statuses(self.verb.statuses_in(self.filter))

    def arguments(self, as_of: datetime) -> dict[str, Any]:
        """The filter as it stood when the user was asked, so that jobs added since then are spared."""
        wanted = self.reach.arguments(as_of)
        return {**wanted, "created_before": min(wanted.get("created_before", as_of), as_of)}
