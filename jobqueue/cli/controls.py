"""The commands that act on a whole queue, or on one job name in it."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

import jobqueue
from jobqueue.admin.names import name_meant, unused_warning
from jobqueue.cli.common import Common, DryRun, JobName, Yes, absence, wait
from jobqueue.cli.confirm import confirm
from jobqueue.cli.errors import Failure, Usage
from jobqueue.cli.output import note, report
from jobqueue.cli.text import scope
from jobqueue.cli.values import number_or_word
from jobqueue.model.wording import counted


def pause(job_name: JobName, common: Common) -> None:
    """Have every worker start no more jobs, or none of one name.

    Examples:
      jobqueue pause -q emails
      jobqueue pause send_digest -q emails
    """
    typed = job_name.value
    with common.look() as queue:
        _check_queue(queue, common)
        name = wait(name_meant(queue.aio, typed))
        queue.pause(name)
        _warn_if_unused(queue, name)
    report(common.json, {"name": name, "paused": True}, f"Paused {scope(name, queue.name)}. Running jobs carry on.")


def resume(job_name: JobName, common: Common) -> None:
    """Lift a pause.

    Examples:
      jobqueue resume -q emails
      jobqueue resume send_digest -q emails
    """
    typed = job_name.value
    with common.existing() as queue:
        name = wait(name_meant(queue.aio, typed, set_already=True))
        before = queue.paused()
        queue.resume(name)
    line = "Resumed {}." if name in before else "There was no pause on {}."
    report(common.json, {"name": name, "paused": False}, line.format(scope(name, queue.name)))
    for other in before:
        if other != name:
            note(f"Still paused: {scope(other, queue.name)}.")


def limit(
    job_name: JobName,
    common: Common,
    concurrency: Annotated[str | None, Option(metavar="N", help="The most jobs running at once, or none.")] = None,
    rate: Annotated[str | None, Option(metavar="N/TIME", help="The most starts, such as 100/m, or none.")] = None,
) -> None:
    """Limit all workers together, for the queue or one name.

    Examples:
      jobqueue limit send_email -q emails --rate 100/m
      jobqueue limit -q emails --concurrency 10 --rate none
    """
    typed, texts = job_name.value, {"concurrency": concurrency, "rate": rate}
    changes = {kind: number_or_word(text, none=None) for kind, text in texts.items() if text is not None}
    if not changes:
        raise Usage("give --concurrency or --rate; `jobqueue limits` lists the limits")
    with common.look() as queue:
        _check_queue(queue, common)
        lifts = all(value is None for value in changes.values())
        name = wait(name_meant(queue.aio, typed, set_already=lifts))
        queue.set_limit(name, **changes)
        if not lifts:
            _warn_if_unused(queue, name)
        now = next((each for each in queue.limits() if each.name == name), jobqueue.Limit(name))
    line = f"Limits on {scope(name, queue.name)}: concurrency {now.concurrency or 'none'}, rate {now.rate or 'none'}."
    report(common.json, asdict(now), line)


def drop(common: Common, dry_run: DryRun = False, yes: Yes = False) -> None:
    """Delete a queue with its jobs, schedules and limits.

    Examples:
      jobqueue drop -q scratch --yes
    """
    with common.existing() as queue:
        jobs = queue.summary()["total"] if dry_run or yes else _confirm_drop(queue)
        what = _with_jobs(queue, jobs)
        if not dry_run:
            queue.drop()
    line = f"Would drop {what}." if dry_run else f"Dropped {what}."
    report(common.json, {"queue": queue.name, "jobs": jobs, "dry_run": dry_run}, line)


def _confirm_drop(queue: "jobqueue.SyncQueue") -> int:
    """Asks until an answer covers every job that the queue has, and returns their number."""
    from jobqueue.admin.snapshot import Snapshot

    while True:
        snapshot = wait(Snapshot.take(queue.aio, {}))
        confirm(f"drop {_with_jobs(queue, snapshot.count)}")
        if wait(snapshot.holds_all_of(queue.aio)):
            return snapshot.count
        note("Jobs were added meanwhile, so nothing is dropped yet. --yes drops whatever is there.")


def _with_jobs(queue: "jobqueue.SyncQueue", jobs: int) -> str:
    return f"the queue {queue.name!r} with its {counted(jobs)}"


def _warn_if_unused(queue: "jobqueue.SyncQueue", name: str | None) -> None:
    if warning := wait(unused_warning(queue.aio, name)):
        note(f"Warning: {warning}")


def _check_queue(queue: "jobqueue.SyncQueue", common: Common) -> None:
    """A pause or limit may be set ahead of a queue's first job, but the name may also be a slip."""
    if problem := absence(queue):
        if common.queue is None and queue.queues():
            raise Failure(f"{problem}. Name the queue with -q")
        note(f"Warning: so far {problem}.")
