"""Pauses and limits, and the words for why a job waits."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jobqueue.model.calendar import to_datetime
from jobqueue.model.document import FAILED, KEY, LINE, PARENTS, QUEUED, READY, TIME, Doc, is_suspect, split_lane
from jobqueue.model.gates import ready
from jobqueue.model.records import Limit, WorkerInfo


@dataclass(slots=True)
class Settings:
    """Both are keyed by job name, with None for the whole queue."""

    paused: set[str | None] = field(default_factory=set)
    limits: dict[str | None, Limit] = field(default_factory=dict)

    def pauses(self, name: str | None) -> bool:
        return None in self.paused or name in self.paused

    def limits_on(self, name: str | None) -> list[Limit]:
        return [self.limits[scope] for scope in dict.fromkeys((None, name)) if scope in self.limits]


def scope_text(name: str | None) -> str:
    return "the queue" if name is None else f"the name {name!r}"


def blocked_by(
    doc: Doc,
    settings: Settings | None,
    workers: Sequence[WorkerInfo] | None,
    now: float | None = None,
    lingering: Sequence[Doc] = (),
) -> str | None:
    """Why a queued job is not running, as far as the given facts tell.

    `lingering` are jobs that are no longer active, and keep a lock until their handlers have ended.
    """
    if doc["status"] not in QUEUED:
        return None
    reason = _reason(doc, settings, workers, now)
    for other in lingering:
        if other["_id"] != doc["_id"] and _waits_for(doc, other, settings):
            return f"{reason}; the handler of the job {other['_id']} is still running after its attempt ended"
    return reason


def _waits_for(doc: Doc, other: Doc, settings: Settings | None) -> bool:
    if doc["gate"] in (LINE, KEY):
        lock = "group" if doc["gate"] == LINE else "solo"
        return doc.get(lock) == other.get(lock)
    limits = settings.limits_on(doc.get("name")) if settings else []
    return any(limit.concurrency is not None and limit.name in (None, other.get("name")) for limit in limits)


def _reason(doc: Doc, settings: Settings | None, workers: Sequence[WorkerInfo] | None, now: float | None) -> str:
    gate = doc["gate"]
    if gate == PARENTS:
        return "waiting for its parents to complete" + (f", among them {doc['awaits']}" if "awaits" in doc else "")
    if gate == TIME and (now is None or doc["due"] > now):
        wait = "retry delayed" if doc["status"] == FAILED else "delayed"
        why = f" by its debounce key {doc['debounce']!r}" if "debounce" in doc else ""
        return f"{wait} until {to_datetime(doc['due']).isoformat(' ', 'seconds')}{why}"
    if gate == KEY:
        kind = next((kind for kind in ("debounce", "single_instance") if kind in doc), "unique")
        return f"waiting for the running job with the {kind} key {doc.get(kind)!r}"
    if gate == LINE:
        return f"waiting for its turn in the group {doc.get('group')!r}"
    if gate not in (READY, TIME):
        return "waiting for its last handler to stop"
    name, conditions = split_lane(doc["lane"] if gate == READY else ready(doc, now or 0).set["lane"])
    reasons = []
    if settings is not None:
        reasons += [f"{scope_text(scope)} is paused" for scope in {None, name} & settings.paused]
        for limit in settings.limits_on(name):
            if limit.concurrency is not None:
                reasons.append(f"{scope_text(limit.name)} has a concurrency limit of {limit.concurrency}")
            if limit.rate is not None:
                reasons.append(f"{scope_text(limit.name)} has a rate limit of {limit.rate}")
    if is_suspect(doc):
        reasons.append(f"its worker has died {doc['deaths']} times, and a process runs one such job at a time")
    untaken = workers is not None and not any(worker.takes(name, conditions) for worker in workers)
    if conditions and (untaken or workers is None):
        reasons.append(f"requires a worker with the condition {', '.join(map(repr, conditions))}")
    elif untaken:
        reasons.append(f"no running worker takes the name {name!r}" if name else "no running worker takes it")
    return "; ".join(reasons) or "waiting for a free worker"
