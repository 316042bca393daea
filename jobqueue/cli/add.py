"""`add`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import jobqueue
from jobqueue.admin.names import name_meant
from jobqueue.cli.batches import Checkpoint, store
from jobqueue.cli.common import Common, JobName, wait
from jobqueue.cli.errors import Failure, Usage
from jobqueue.cli.job_file import BadLine, entries
from jobqueue.cli.job_options import New, to_options
from jobqueue.cli.output import note, print_json, progress_bar, report, say
from jobqueue.cli.text import shorten
from jobqueue.model.wording import counted


def add(
    job_name: JobName,
    common: Common,
    new: New,
    file: Annotated[
        Path | None, Option("--file", "-f", help="A JSON array or JSON Lines of job options; - reads stdin.")
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="TOKEN", help="Go on with a file where a stopped add said that it was.")
    ] = None,
) -> None:
    """Add a job and print its id, or add a file of jobs.

    A file is checked whole before any job is stored. Options given here are defaults for its jobs.

    Examples:
      jobqueue add send_email -q emails --data '{"to": "a@example.com"}'
      jobqueue add report --priority high --delay 10m --tag nightly
      jobqueue add -q emails --file jobs.jsonl
    """
    options = to_options(new)
    if job_name.value is not None:
        options["name"] = job_name.value
    if file is None and not options:
        raise Usage("say what to add: a NAME, --data or --file")
    if file is None and resume is not None:
        raise Usage("--resume goes with --file")
    with common.open() as queue:
        others = queue.queues()
        if "name" in options:
            options["name"] = wait(name_meant(queue.aio, options["name"]))
        if file is None:
            _add_one(queue, options, common.json)
        else:
            _add_file(queue, file, options, resume, common.json)
        if others and queue.name not in others:
            note(f"Warning: the queue {queue.name!r} is new; the others are: {shorten(', '.join(others), 1000)}.")


def _add_one(queue: "jobqueue.SyncQueue", options: dict[str, Any], as_json: bool) -> None:
    job = queue.create_job(options)
    stored = queue.add_job(job)
    if stored.id != job.id:
        note("No new job: this one holds the key already.")
    report(as_json, stored.to_dict(), stored.id)


def _add_file(
    queue: "jobqueue.SyncQueue", file: Path, defaults: dict[str, Any], resume: str | None, as_json: bool
) -> None:
    try:
        raw = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}") from None
    start = Checkpoint.of(raw, resume)
    jobs, lines = _checked(queue, raw, defaults)
    stored = store(queue, jobs, lines, start)
    if as_json:
        print_json([job.to_dict() for job in stored])
        return
    held = sum(job.id != kept.id for job, kept in zip(jobs[start.done :], stored, strict=True))
    others = f" {counted(held)} had a key that another job holds." if held else ""
    say(f"Added {counted(len(stored) - held)} to the queue {queue.name!r}.{others}")


def _checked(
    queue: "jobqueue.SyncQueue", raw: bytes, defaults: dict[str, Any]
) -> tuple[list["jobqueue.Job"], list[int]]:
    """The jobs, and the line on which each starts."""
    jobs, lines = [], []
    parents: dict[str, int] = {}
    with progress_bar("Checking lines", raw.count(b"\n") + 1) as advance:
        for line, options in entries(raw):
            try:
                job = queue.create_job(defaults, **options)
            except jobqueue.InvalidJob as error:
                raise BadLine(line, error) from None
            if not job.persistent:
                raise BadLine(line, "a job that is not persistent would be lost when this command ends")
            for parent_id in job.depends_on:
                parents.setdefault(parent_id, line)
            jobs.append(job)
            lines.append(line)
            advance(line)
    # The queue would find these only on reaching their batch.
    for parent_id, line in parents.items():
        parent = queue.get_job(parent_id)
        if parent is None or (parent.repeat is True and parent.date_finished is None):
            why = "repeats without end" if parent else "is not in this queue"
            raise BadLine(line, f"depends_on names the job {parent_id!r}, which {why}")
    return jobs, lines
