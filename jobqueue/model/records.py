"""The small values that the public interface returns."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

JOB_EVENTS = ("added", "active", "progress", "completed", "failed", "terminated", "cancelled", "reanimated", "removed")
SHARED_EVENTS = (*JOB_EVENTS, "paused", "resumed")
EVENTS = (*SHARED_EVENTS, "idle", "reviewed", "duplicate", "error")


@dataclass(frozen=True, slots=True)
class Event:
    """`data` is the percentage for `progress`, the name for `paused` and `resumed`, the counts for
    `reviewed` and the exception for `error`."""

    type: str
    job_id: str | None = None
    data: Any = None


@dataclass(frozen=True, slots=True)
class JobError:
    type: str
    message: str
    traceback: str

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


@dataclass(frozen=True, slots=True)
class LogEntry:
    """`type` is `log` for the handler's own entries, else the event that the queue recorded."""

    date: datetime
    type: str
    message: str
    data: Any = None


@dataclass(frozen=True, slots=True)
class Limit:
    """What holds back one name, or the whole queue where `name` is None."""

    name: str | None
    concurrency: int | None = None
    rate: str | None = None


@dataclass(frozen=True, slots=True)
class Schedule:
    id: str
    cron: str | None
    every: float | None
    tz: str
    catch_up: str
    overlap: bool
    next_run: datetime
    options: dict[str, Any]


@dataclass(frozen=True, slots=True)
class WorkerInfo:
    """`names` is None for a worker that takes every name. A lone reviewer has a concurrency of 0."""

    id: str
    host: str
    pid: int
    concurrency: int
    running: int
    names: list[str] | None
    conditions: list[str]
    paused: bool
    reviewer: bool
    date_started: datetime
    date_seen: datetime

    def takes(self, name: str | None, conditions: list[str]) -> bool:
        named = self.names is None or name in self.names
        return self.concurrency > 0 and named and set(conditions) <= set(self.conditions)


@dataclass(frozen=True, slots=True)
class Lane:
    """Due jobs that the same workers can take. `date_due` is the earliest among the first few hundred."""

    name: str | None
    requires: list[str]
    date_due: datetime


@dataclass(frozen=True, slots=True)
class Activity:
    """Attempts that ended in one interval. `waited` and `ran` are their summed seconds."""

    date: datetime
    completed: int
    failed: int
    attempts: int
    waited: float
    ran: float


@dataclass(frozen=True, slots=True)
class AttemptRecord:
    """One attempt that ended on this worker. `outcome` is `completed`, `failed`, `terminated`, `cancelled`,
    `rescheduled` or `returned`, as the handler ended; `waited` and `ran` are seconds."""

    job_id: str
    name: str | None
    outcome: str
    error: BaseException | None
    waited: float
    ran: float


@dataclass(frozen=True, slots=True)
class ServerInfo:
    """`topology` is `replica set`, `sharded` or `standalone`; `clock_offset` is the server's lead in seconds."""

    hosts: str
    database: str
    version: str
    topology: str
    change_streams: bool
    clock_offset: float
    missing_indexes: list[str]
    hidden_indexes: list[str]
    building_indexes: list[str]
