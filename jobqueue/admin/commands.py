"""What an operator can do to jobs, and to jobs of which statuses."""

from collections.abc import Sequence
from dataclasses import dataclass

from jobqueue.model.document import FAILED, FINISHED, QUEUED, TERMINATED, UNFINISHED, VISIBLE


@dataclass(frozen=True)
class Command:
    """`method` is the queue's. `assumed` is what a filter without a status means, if not all of `statuses`."""

    method: str
    statuses: tuple[str, ...]
    assumed: tuple[str, ...] = ()
    starts_work: bool = False
    stops_work: bool = False

    def statuses_among(self, asked: Sequence[str]) -> list[str]:
        """Which of a filter's statuses it changes. A misspelt one stays in, for the queue to refuse."""
        asked = asked or self.assumed or self.statuses
        return [status for status in asked if status in self.statuses or status not in VISIBLE]


CANCEL = Command("cancel_job", UNFINISHED, stops_work=True)
TERMINATE = Command("terminate_job", UNFINISHED, stops_work=True)
REANIMATE = Command("reanimate_job", (FAILED, *FINISHED), (TERMINATED,), starts_work=True)
RUN_NOW = Command("run_now", QUEUED, starts_work=True)
UPDATE = Command("update_jobs", (*QUEUED, *FINISHED))
REMOVE = Command("remove_job", VISIBLE)
