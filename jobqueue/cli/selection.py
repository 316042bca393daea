"""Applying a verb to the jobs that ids or filters select."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import jobqueue
from jobqueue.admin.commands import Command
from jobqueue.cli.common import Common, DryRun, Yes, wait
from jobqueue.cli.confirm import confirm
from jobqueue.cli.errors import Usage
from jobqueue.cli.filters import Filters
from jobqueue.cli.jobs import fetch
from jobqueue.cli.output import note, progress_bar, report
from jobqueue.model.wording import counted

if TYPE_CHECKING:
    from jobqueue.admin.change import Change


@dataclass
class Selection:
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="Jobs to change, in place of filters.")] = None
    dry_run: DryRun = False
    yes: Yes = False


@dataclass(frozen=True)
class Verb:
    command: Command
    do: str
    done: str


def apply(verb: Verb, selection: Selection, common: Common, filters: Filters, **arguments: Any) -> None:
    from jobqueue.admin.change import Change
    from jobqueue.admin.snapshot import Snapshot
    from jobqueue.admin.states import Seen

    ids, wanted, command = list(dict.fromkeys(selection.ids or ())), filters.wanted(), verb.command
    if ids and wanted:
        raise Usage("give ids or filters, not both")
    if not ids and not wanted:
        raise Usage("name the jobs: give their ids, or a filter such as --status failed")
    with common.existing() as queue:
        getattr(queue, command.method)([], **arguments)  # Checks the arguments before anyone is asked.
        picked = _changeable(command, [fetch(queue, job_id) for job_id in ids])
        if wanted and (statuses := command.statuses_among(wanted.get("status", ()))):
            snapshot = wait(Snapshot.take(queue.aio, {**wanted, "status": statuses}))
        else:
            snapshot = Snapshot.of([Seen.of(job) for job in picked])
        change, matched = Change(command, snapshot, arguments, shown=False), snapshot.count
        if wanted and not matched:
            _explain_no_match(command, wanted)
        where = f"in the queue {queue.name!r}"
        action = f"{verb.do} {counted(matched)} {where}"
        # An id is often copied from a list in which its job had not completed yet.
        if redone := sum(command.starts_work and job.status == "completed" for job in picked):
            action += f", {redone:,} of them completed already"
        if matched and not selection.dry_run:
            if (wanted or redone) and not selection.yes:
                confirm(action)
            _carry_out(queue, change, verb.done)
    changed = change.changed
    share = counted(changed) if changed >= matched else f"{changed:,} of {counted(matched)}"
    line = f"Would {action}." if selection.dry_run else f"{verb.done} {share} {where}."
    report(common.json, {"matched": matched, "changed": changed, "dry_run": selection.dry_run}, line)
    if change.remark:
        note(change.remark)


def _changeable(command: Command, jobs: list["jobqueue.Job"]) -> list["jobqueue.Job"]:
    for job in jobs:
        if job.status not in command.statuses:
            note(f"The job {job.id} is {job.status}, so it stays as it is.")
    return [job for job in jobs if job.status in command.statuses]


def _explain_no_match(command: Command, wanted: dict[str, Any]) -> None:
    if not command.statuses_among(wanted.get("status", ())):
        note(f"This command changes only jobs that are {', '.join(command.statuses)}.")
    elif command.assumed and "status" not in wanted:
        note(f"Without --status, this command takes only jobs that are {', '.join(command.assumed)}.")


def _carry_out(queue: "jobqueue.SyncQueue", change: "Change", done: str) -> None:
    try:
        with progress_bar(done, change.snapshot.count) as advance:
            wait(change.run(queue.aio, advance))
    except (KeyboardInterrupt, jobqueue.JobQueueError):
        if change.changed:
            note(f"{done} at least {change.changed:,} of {counted(change.snapshot.count)}.")
        raise
