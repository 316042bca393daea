"""Each of the checker's rules, on small made-up histories. The lease is 5 s."""

import math

import pytest

from tests.faults.run.checker import RULES, check
from tests.faults.run.history import BY_A_JOB, FREE_STALL, Add, Fault, History, Run, Stored
from tests.faults.run.load import ALWAYS


def run(start, end, ending="ok", process="worker0"):
    return {"process": process, "claimed": start, "start": start, "end": end, "ending": ending}


def job(label, *runs, status="completed", stored=None, add=None, **spec):
    """A job that was added at 0, and is stored as its runs would leave it unless `stored` says otherwise."""

    def put(history):
        history.adds[label] = Add(**{"label": label, "offered": 0, "id": label, "acknowledged": 0, **(add or {})})
        history.adds[label].spec = spec
        for attempt, each in enumerate(runs, 1):
            history.runs[label].append(Run(**{"id": label, "attempt": attempt, **each}))
        fields = {"id": label, "label": label, "status": status, "attempts": len(runs), "result": len(runs)}
        if status is not None:
            history.stored[label] = Stored(**{**fields, **(stored or {})})

    return put


def tick(at):
    return job(f"tick{at}", run(at, at + 0.1), add={"id": None}, stored={"label": None, "tick": at})


def fault(effect, start, end, target="worker0", kind="made up"):
    return lambda history: history.faults.append(Fault(kind, target, effect, start, end))


def violations(*parts):
    history = History(lease=5, seats=2, rate=2)
    for put in parts:
        put(history)
    return set(check(history))


ONCE = run(1, 2)
ELSEWHERE = run(9, 10, process="worker1")
STALL = {"retries": 1, "failures": ((8, "JobStalled"),)}
UNSTARTED = {**STALL, "attempts": 2, "result": 2}
FREEZE = fault("isolated", 1.5, 12)
KILLER = fault("killed", 2, 2, kind=BY_A_JOB)
DIED = run(1, math.inf, None)
TIMED_OUT = {"status": "terminated", "overstays": 3, "retry_max": 0, "unique": "k"}

ALLOWED = {
    "a job beside a killer": [job("a", DIED, ELSEWHERE, stored={"failures": ((8, FREE_STALL),)}), KILLER],
    "a killer": [job("a", DIED, status="terminated", stored={"failures": STALL["failures"]}, kills=True), KILLER],
    "a timeout": [job("a", ONCE, run(3, 4), stored={"retries": 1, "failures": ((1.3, "JobTimeout"),)}, overstays=1)],
    "a key's next job, added while a thread goes on": [
        job("a", run(1, 4), **TIMED_OUT),
        job("b", run(4.1, 5), add={"acknowledged": 2}, unique="k"),
    ],
    "one run": [job("a", ONCE)],
    "an add that was never acknowledged, nor stored": [job("a", status=None, add={"id": None})],
    "a retry": [job("a", run(1, 2, "failed"), run(3, 4), stored={"retries": 1})],
    "a killed worker": [job("a", run(1, math.inf, None), ELSEWHERE, stored=STALL), fault("killed", 2, 2.1)],
    "a frozen worker that wakes late": [job("a", run(1, 12), ELSEWHERE, stored=STALL), FREEZE],
    "a claim that died with its worker": [job("a", {**ELSEWHERE, "attempt": 2}, stored=UNSTARTED), FREEZE],
    "a hand-back": [job("a", run(1, 3, "stopped"), run(3.1, 4, process="worker1")), fault("stopped", 2, 3.5)],
    "a group that moves on from a frozen worker": [
        job("a", run(1, 12), ELSEWHERE, stored=STALL, group="g"),
        job("b", run(11, 13, process="worker1"), group="g"),
        FREEZE,
    ],
    "an add that met its key": [job("a", ONCE, unique="k"), job("b", status=None, add={"id": "a"}, unique="k")],
    "a key that is used again": [job("a", ONCE, unique="k"), job("b", run(4, 5), add={"acknowledged": 3}, unique="k")],
    "a superseded job": [
        job("a", run(1, 2, "failed"), status="cancelled", single_instance="k"),
        job("b", run(3, 4), single_instance="k"),
    ],
    "a failed parent": [
        job("a", run(1, 2, "failed"), status="terminated", fails=ALWAYS),
        job("b", status="cancelled", depends_on=["a"]),
    ],
    "limits that are met exactly": [
        *(job(label, ONCE, name="seated") for label in "ab"),
        *(job(f"r{start}", run(start, 9), name="rated") for start in (1, 1.5, 2, 2.5)),
    ],
    "ticks": [tick(1), tick(2), tick(3)],
}

CAUGHT = {
    "crashed: a process ended": [lambda history: history.crashes.append("worker0 ended with 1")],
    "lost: not stored": [job("a", status=None)],
    "lost: taken for another": [job("a", ONCE, unique="k"), job("b", status=None, add={"id": "a"}, unique="other")],
    "doubled: two copies": [job("a", ONCE), job("b", ONCE, add={"id": None}, stored={"label": "a"})],
    "phantom: an aborted add": [job("a", ONCE, add={"id": None, "aborted": True})],
    "phantom: a run of no job": [job("a", ONCE, status=None, add={"id": None})],
    "stuck: waiting": [job("a", status="waiting")],
    "stuck: a follow-up is owed": [job("a", ONCE, stored={"owes": True})],
    "wrong_outcome: cancelled for nothing": [job("a", status="cancelled")],
    "stale_write: never ran": [job("a")],
    "stale_write: an old result": [job("a", run(1, 12), ELSEWHERE, stored={**STALL, "result": 1}), FREEZE],
    "stale_write: an old state": [job("a", run(1, 12), ELSEWHERE, stored={**STALL, "state": 1}), FREEZE],
    "rerun: no fault": [job("a", ONCE, ELSEWHERE)],
    "rerun: a failover is no cause": [job("a", ONCE, ELSEWHERE), fault(None, 1, 8, "database")],
    "rerun: a fault on another worker": [job("a", ONCE, ELSEWHERE), fault("killed", 1, 8, "worker2")],
    "rerun: a fault before the claim": [job("a", ONCE, ELSEWHERE), fault("isolated", 0, 0.5)],
    "rerun: a fault after the second run": [job("a", ONCE, ELSEWHERE), fault("killed", 11, 12)],
    "rerun: within the lease": [job("a", run(1, 12), run(4, 5, process="worker1")), FREEZE],
    "rerun: stopped for nothing": [job("a", run(1, 2, "stopped"), run(3, 4))],
    "rerun: one attempt twice": [job("a", ONCE, {**ELSEWHERE, "attempt": 1}, stored={"attempts": 1, "result": 1})],
    "attempt_cost: a retry for nothing": [job("a", ONCE, stored={"retries": 1})],
    "attempt_cost: a claim lost in a failover": [
        job("a", {**ELSEWHERE, "attempt": 2}, stored=UNSTARTED),
        fault(None, 1, 8, "database"),
    ],
    "attempt_cost: a free stall for nothing": [job("a", ONCE, stored={"failures": ((8, FREE_STALL),)})],
    "blamed_for_another: charged beside a killer": [job("a", DIED, ELSEWHERE, stored=STALL), KILLER],
    "alive_together: beside an abandoned thread": [
        job("a", run(1, 4), **TIMED_OUT),
        job("b", run(3, 5), add={"acknowledged": 2}, unique="k"),
    ],
    "early: before its time": [job("a", ONCE, run_at=1.01)],
    "early: before its parent": [job("a", ONCE), job("b", run(1.9, 3), depends_on=["a"])],
    "group_overlap: two at once": [job("a", ONCE, group="g"), job("b", run(1.9, 3, process="worker1"), group="g")],
    "group_order: swapped": [job("a", run(3, 4), group="g"), job("b", ONCE, group="g")],
    "group_order: between retries": [job("a", run(0, 1, "failed"), run(3, 4), group="g"), job("b", ONCE, group="g")],
    "key_shared: two unfinished": [job("a", ONCE, unique="k"), job("b", run(3, 4), unique="k")],
    "key_shared: two running": [job("a", ONCE, debounce="k"), job("b", run(1.5, 3, process="worker1"), debounce="k")],
    "key_swallowed: joined a job that had run": [
        job("a", ONCE, single_instance="k"),
        job("b", status=None, add={"id": "a", "offered": 1.5}, single_instance="k"),
    ],
    "ticks: one missing": [tick(1), tick(3)],
    "ticks: one twice": [tick(1), tick(1.0001)],
    "over_concurrency: three": [job(label, ONCE, name="seated") for label in "abc"],
    "over_rate: three": [job(f"r{start}", run(start, 9), name="rated") for start in (1, 1.5, 1.99)],
}


@pytest.mark.parametrize("case", ALLOWED)
def test_what_the_guarantees_allow_passes(case):
    assert violations(*ALLOWED[case]) == set()


@pytest.mark.parametrize("case", CAUGHT)
def test_a_violation_is_caught_by_its_rule_alone(case):
    assert violations(*CAUGHT[case]) == {case.partition(":")[0]}


def test_every_rule_has_a_case():
    assert {case.partition(":")[0] for case in CAUGHT} == set(RULES)
