"""Carrying out a command on the jobs of a snapshot, and on no others."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jobqueue import Queue
from jobqueue.admin.commands import REMOVE, UPDATE, Command
from jobqueue.admin.snapshot import BATCH, Snapshot
from jobqueue.admin.states import Seen, states_by_id
from jobqueue.client import editing
from jobqueue.client.targets import Among
from jobqueue.model.document import VISIBLE
from jobqueue.model.options import validate
from jobqueue.model.wording import counted


@dataclass
class Change:
    """`changed` and `spared` grow while it runs, so they also hold after an error."""

    command: Command
    snapshot: Snapshot
    options: Mapping[str, Any] = field(default_factory=dict)
    shown: bool = True  # Whether anyone saw the jobs' statuses, which nobody did who only gave their ids.
    changed: int = 0
    spared: Counter[str] = field(default_factory=Counter)

    async def run(self, queue: Queue, on_progress: Callable[[int], object] = lambda _: None) -> None:
        if self.command is UPDATE and self.snapshot.count > BATCH:
            await self._check_update(queue)
        method = getattr(queue, self.command.method)
        # Removing a parent cancels its children, which would then no longer be as they were counted.
        for batch in self.snapshot.batches(newest_first=self.command is REMOVE):
            if jobs := await self.still_as_seen(queue, batch):
                self.changed += await method(self._target(jobs), **self.options)
                on_progress(self.changed)

    async def still_as_seen(self, queue: Queue, batch: list[Seen]) -> list[Seen]:
        """Counts the others as spared."""
        present = await states_by_id(queue, self.snapshot.filter or {}, [seen.id for seen in batch])
        kept = []
        for seen in batch:
            if (now := present.get(seen.id)) is None:
                self.spared["removed" if self.snapshot.filter is None else "no longer matching"] += 1
            elif (difference := self._difference(seen, now)) and not await self._still_shown_so(queue, seen):
                self.spared[difference] += 1
            else:
                kept.append(now)
        return kept

    @property
    def remark(self) -> str:
        """A sentence on the jobs that were spared, if any were."""
        if not (total := self.spared.total()):
            return ""
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.spared.most_common())
        return f"Left out {counted(total)} that changed meanwhile: {reasons}."

    @property
    def _holds_to_status(self) -> bool:
        """A job must not escape a cancel by starting, nor a filter that still takes it."""
        return self.command.starts_work or (self.snapshot.filter is None and self.shown and not self.command.stops_work)

    def _difference(self, seen: Seen, now: Seen) -> str | None:
        if now.status != seen.status and self._holds_to_status:
            return f"now {now.status}"
        if now.status not in self.command.statuses:
            return f"now {now.status}"
        return "run again" if now.starts != seen.starts and self.command.starts_work else None

    async def _still_shown_so(self, queue: Queue, seen: Seen) -> bool:
        """A damaged job is picked as terminated, whatever status it has stored."""
        job = await queue.get_job(seen.id) if self.snapshot.filter is None else None
        return job is not None and Seen.of(job) == seen

    def _target(self, jobs: list[Seen]) -> Among:
        # The write checks the status once more, against a job that moves on at this very moment.
        filter, statuses = dict(self.snapshot.filter or {}), {job.status for job in jobs}
        if self._holds_to_status and statuses <= set(VISIBLE):
            filter["status"] = sorted(statuses)
        return Among([job.id for job in jobs], filter)

    async def _check_update(self, queue: Queue) -> None:
        """An option that does not suit a job of a late batch must stop the first batch too."""
        options = validate(self.options)
        for batch in self.snapshot.batches():
            await editing.check_each(queue._backend, {"ids": [seen.id for seen in batch]}, options)
