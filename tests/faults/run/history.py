"""What happened, as recorded outside the queue. Times are the host's, which is also the database's."""

import json
import math
import os
import time
from collections import defaultdict
from dataclasses import dataclass, field

BY_A_JOB = "killed-by-a-job"
FREE_STALL = "stalled"


class Journal:
    """One process's record. Each entry is one unbuffered append, so a kill loses none."""

    def __init__(self, path):
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def write(self, kind, *values):
        os.write(self._file, json.dumps([kind, time.time(), *values]).encode() + b"\n")


def entries(path):
    with path.open() as lines:
        # A kill can cut the last line short.
        yield from (json.loads(line) for line in lines if line.endswith("\n"))


@dataclass(slots=True)
class Add:
    """A job that a producer meant to add. `id` is what the queue acknowledged: the key's holder, if it was taken."""

    label: str
    offered: float
    spec: dict = field(default_factory=dict)
    id: str | None = None
    acknowledged: float = math.inf
    aborted: bool = False


@dataclass(slots=True)
class Run:
    """One call of a handler. `ending` is `ok`, `failed`, `stopped`, or None if its process died first."""

    id: str
    attempt: int
    process: str
    claimed: float
    start: float
    end: float = math.inf
    ending: str | None = None


@dataclass(slots=True)
class Fault:
    """`effect` is what it does to its target: `killed`, `stopped`, `isolated`, or None if that excuses nothing."""

    kind: str
    target: str
    effect: str | None
    start: float
    end: float = math.inf


@dataclass(slots=True)
class Stored:
    """A job as the queue holds it at the end. `failures` are the dates and error types in its log, or `FREE_STALL`."""

    id: str
    label: str | None
    status: str
    attempts: int = 0
    retries: int = 0
    result: int | None = None
    state: int | None = None
    tick: float | None = None
    failures: tuple = ()
    owes: bool = False


@dataclass
class History:
    lease: float
    seats: int
    rate: int
    adds: dict = field(default_factory=dict)  # By label.
    runs: dict = field(default_factory=lambda: defaultdict(list))  # By job id, in the order of their attempts.
    stored: dict = field(default_factory=dict)  # By job id.
    faults: list = field(default_factory=list)
    crashes: list = field(default_factory=list)
    leased: int = 0  # Runs that were claimed as part of a range.

    def read_journals(self, folder):
        for path in folder.glob("*.journal"):
            self._read(path)
        for runs in self.runs.values():
            runs.sort(key=lambda run: run.attempt)

    def _read(self, path):
        process, running, batch = path.stem, {}, []
        for kind, at, *values in entries(path):
            match kind, values:
                case "start", (job_id, attempt, claimed):
                    running[job_id, attempt] = run = Run(job_id, attempt, process, claimed, at)
                    self.runs[job_id].append(run)
                case "kill", _:
                    self.faults.append(Fault(BY_A_JOB, process, "killed", at, at))
                case "leased", _:
                    self.leased += 1
                case "end", (job_id, attempt, ending):
                    if run := running.pop((job_id, attempt), None):
                        run.end, run.ending = at, ending
                case "offer", (specs, aborted):
                    batch = [Add(label, at, spec, aborted=aborted) for label, spec in specs.items()]
                    self.adds.update((add.label, add) for add in batch)
                case "ack", (ids,):
                    for add, job_id in zip(batch, ids, strict=True):
                        add.id, add.acknowledged = job_id, at

    def read_queue(self, collection):
        """Straight from the documents, so that the queue's own queries can hide nothing."""
        fields = "data.label status process_count retry_count result state scheduled_for log todo token"
        for doc in collection.find({"$or": [{"status": {"$ne": "gone"}}, {"todo": True}]}, fields.split()):
            log = [entry for entry in doc.get("log", ()) if entry["type"] in ("failed", "terminated", FREE_STALL)]
            self.stored[doc["_id"]] = Stored(
                id=doc["_id"],
                label=doc.get("data", {}).get("label"),
                status=doc["status"],
                attempts=doc.get("process_count", 0),
                retries=doc.get("retry_count", 0),
                result=doc.get("result"),
                state=doc.get("state", {}).get("attempt"),
                tick=doc.get("scheduled_for"),
                failures=tuple((entry["date"], _error_type(entry)) for entry in log),
                owes="todo" in doc or "token" in doc,
            )


def _error_type(entry):
    return FREE_STALL if entry["type"] == FREE_STALL else entry["message"].partition(":")[0]
