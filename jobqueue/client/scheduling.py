"""Checking and describing schedules and limits."""

from dataclasses import asdict
from typing import Any

from jobqueue.model.calendar import to_datetime
from jobqueue.model.document import Doc
from jobqueue.model.durations import to_rate
from jobqueue.model.errors import InvalidJob
from jobqueue.model.gates import without
from jobqueue.model.options import KEYS, flag, one_of, whole
from jobqueue.model.records import Schedule
from jobqueue.model.ticks import Ticks
from jobqueue.model.values import decode
from jobqueue.store import schedules
from jobqueue.store.backend import Backend

KEEP: Any = object()

_catch_up = one_of("once", "none", "all")


async def save(
    backend: Backend, schedule_id: str, ticks: Ticks, catch_up: str, overlap: bool, options: Doc
) -> Schedule:
    for name in (*KEYS, "run_at", "depends_on"):
        if options.get(name) is not None:
            raise InvalidJob(f"{name} cannot be used on a schedule; if its task or queue sets it, pass {name}=None")
    if options.get("persistent") is False:
        raise InvalidJob("persistent=False cannot be used on a schedule")
    fields = {"catch_up": _catch_up(catch_up, "catch_up"), "overlap": flag(overlap, "overlap"), "options": options}
    store = await backend.store()
    first = ticks.after(round(await store.time_of_write(), 3))
    return describe(await schedules.save(store, schedule_id, asdict(ticks), first, fields))


def describe(doc: Doc) -> Schedule:
    return Schedule(
        id=doc["_id"].removeprefix(schedules.PREFIX),
        **doc["timing"],
        catch_up=doc["catch_up"],
        overlap=doc["overlap"],
        next_run=to_datetime(doc["next"]),
        options=decode(without(doc["options"], ("hooked",))),
    )


def limit_fields(concurrency: Any, rate: Any) -> Doc:
    fields: Doc = {}
    if concurrency is not KEEP:
        fields["concurrency"] = None if concurrency is None else whole(concurrency, "concurrency", 1)
    if rate is not KEEP:
        fields["rate"] = None if rate is None else to_rate(rate).text
    if not fields:
        raise InvalidJob("set_limit needs concurrency or rate; None lifts either")
    return fields
