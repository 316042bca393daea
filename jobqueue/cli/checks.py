"""What `doctor` looks for."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import jobqueue
from jobqueue.cli.text import age, relative, scope
from jobqueue.model.wording import counted, span

_CLOCK_TOLERANCE = 2.0
_LATE = 60.0


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "warning", "problem"]
    detail: str
    advice: str | None = None


def check_server(info: "jobqueue.ServerInfo") -> Iterator[Finding]:
    # The queue refuses to talk to a version that is too old.
    yield Finding("version", "ok", f"MongoDB {info.version}")
    if info.topology == "standalone":
        advice = "Run it as a replica set; one node is enough."
        yield Finding("topology", "warning", "standalone: no transactions and no failover", advice)
    else:
        yield Finding("topology", "ok", info.topology)
    if info.change_streams:
        yield Finding("change streams", "ok", "available")
    else:
        advice = "Use a replica set, and an account with the read role on the whole database."
        yield Finding("change streams", "warning", "not available, so workers poll and tail does not work", advice)
    if abs(info.clock_offset) <= _CLOCK_TOLERANCE:
        yield Finding("clock", "ok", f"within {span(_CLOCK_TOLERANCE)} of the database's")
    else:
        side = "behind" if info.clock_offset > 0 else "ahead of"
        advice = "Jobs follow the database's clock, but ages shown here do not. Turn on time sync on both hosts."
        yield Finding("clock", "warning", f"this host is {span(abs(info.clock_offset))} {side} the database", advice)


def check_queue(queue: "jobqueue.SyncQueue") -> Iterator[Finding]:
    info = queue.server_info()
    if faults := list(_indexes(queue, info)):
        yield from faults
        return  # The other checks read through them.
    yield Finding("indexes", "ok", "all present")
    workers, paused, counts = queue.workers(), queue.paused(), queue.summary()
    yield _workers(workers)
    yield _reviewer(queue, workers, counts["active"])
    for name in paused:
        yield Finding("pauses", "warning", f"on {scope(name, queue.name)}", f"Run {_command(queue, 'resume', name)}.")
    if not paused:
        yield Finding("pauses", "ok", "none")
    lanes, limits = queue.lanes(), queue.limits()
    held = [
        finding
        for lane in lanes
        if (finding := _lane(queue, lane, age(lane.date_due) + info.clock_offset, workers, paused, limits))
    ]
    for job in queue.held_groups(5):
        detail = f"the group {job.group!r} waits for the job {job.id} to be retried, {relative(job.date_enable)}"
        held.append(Finding("due jobs", "warning", detail, f"{_command(queue, f'run-now {job.id}')} retries it now."))
    yield from held or [Finding("due jobs", "ok", "workers are taking them" if lanes else "none are ready")]
    yield _failures(queue, counts)


def _indexes(queue: "jobqueue.SyncQueue", info: "jobqueue.ServerInfo") -> Iterator[Finding]:
    if info.missing_indexes:
        advice = "Restart a worker, which rebuilds them, and run doctor again."
        yield Finding("indexes", "problem", f"missing: {', '.join(info.missing_indexes)}", advice)
    if hidden := info.hidden_indexes:
        unhide = f"db.getCollection({json.dumps(f'jobqueue.{queue.name}.jobs')}).unhideIndex({json.dumps(hidden[0])})"
        advice = f"Queries that need one read every job instead. In mongosh, run `{unhide}`."
        yield Finding("indexes", "problem", f"hidden: {', '.join(hidden)}", advice)
    if info.building_indexes:
        advice = "The queue is slower until they are done. Run doctor again then."
        yield Finding("indexes", "warning", f"being built: {', '.join(info.building_indexes)}", advice)


def _workers(everyone: list["jobqueue.WorkerInfo"]) -> Finding:
    if not (workers := [worker for worker in everyone if worker.concurrency]):
        return Finding("workers", "warning", "none is running", "Start one: `jobqueue worker module:queue`.")
    busy, slots = sum(worker.running for worker in workers), sum(worker.concurrency for worker in workers)
    return Finding("workers", "ok", f"{len(workers):,} running, with {busy:,} of {counted(slots, 'slot')} busy")


def _reviewer(queue: "jobqueue.SyncQueue", workers: list["jobqueue.WorkerInfo"], active: int) -> Finding:
    for worker in workers:
        if worker.reviewer:
            return Finding("reviewer", "ok", f"{worker.id} on {worker.host}")
    detail = "none is running, so a dead worker's jobs stay active and expired jobs are kept"
    advice = f"Start a worker without --no-master, or run {_command(queue, 'review')}."
    return Finding("reviewer", "problem" if active else "warning", detail, advice)


def _lane(
    queue: "jobqueue.SyncQueue",
    lane: "jobqueue.Lane",
    waited: float,
    workers: list["jobqueue.WorkerInfo"],
    paused: list[str | None],
    limits: list["jobqueue.Limit"],
) -> Finding | None:
    jobs = "jobs without a name" if lane.name is None else f"jobs named {lane.name!r}"
    due = f"the next has been due for {span(max(round(waited), 0))}"
    able = [worker for worker in workers if worker.takes(lane.name, lane.requires)]
    if not able:
        needs = f" with the conditions {', '.join(lane.requires)}" if lane.requires else ""
        advice = f"Start a worker{needs} that has a task or --handler for them."
        return Finding("due jobs", "problem", f"no worker{needs} takes {jobs}; {due}", advice)
    if None in paused or lane.name in paused:
        return Finding("due jobs", "warning", f"{jobs} are paused; {due}", "Lift the pause named above.")
    if all(worker.paused for worker in able):
        advice = "Resume a worker in the application that runs it, or start another."
        return Finding("due jobs", "problem", f"every worker that takes {jobs} is paused; {due}", advice)
    if waited < _LATE:
        return None
    if any(limit.name in (None, lane.name) for limit in limits):
        advice = f"See {_command(queue, 'limits')}, and raise the limit if it is too low."
        return Finding("due jobs", "warning", f"{jobs} are under a limit; {due}", advice)
    advice = (
        f"Add workers or raise --concurrency. {_command(queue, 'list --status active')} shows what holds the slots."
    )
    return Finding("due jobs", "warning", f"workers are behind on {jobs}; {due}", advice)


def _failures(queue: "jobqueue.SyncQueue", counts: dict[str, int]) -> Finding:
    if not counts["failed"] and not counts["terminated"]:
        return Finding("failures", "ok", "none")
    detail = f"{counts['failed']:,} awaiting a retry and {counts['terminated']:,} terminated"
    advice = f"{_command(queue, 'summary --by error --status failed,terminated')} groups them."
    return Finding("failures", "warning", detail, advice)


def _command(queue: "jobqueue.SyncQueue", words: str, name: str | None = None) -> str:
    """Quoted, so that it is safe to paste into a shell."""
    named = [] if name is None else ["--name", name]
    return f"`jobqueue {words} {shlex.join([*named, '-q', queue.name])}`"
