"""The guarantees, as rules over a history. Each rule yields its violations in words.

Only a fault on a run's own process excuses anything. An outage, a failover or a lost reply excuses nothing.
"""

import math
from collections import Counter, defaultdict
from itertools import pairwise

from tests.faults.run.history import BY_A_JOB, FREE_STALL
from tests.faults.run.load import ALWAYS, TICK

FINISHED = ("completed", "terminated", "cancelled")
SOLO = ("single_instance", "debounce")
KEYS = ("unique", *SOLO)


def check(history):
    """Violations, by the name of their rule."""
    checker = Checker(history)
    return {rule: found for rule in RULES if (found := list(getattr(checker, rule)()))}


class Checker:
    def __init__(self, history):
        self.history = history
        self._faults = defaultdict(list)
        for fault in history.faults:
            if fault.effect:
                self._faults[fault.target].append(fault)
        for run in (run for runs in history.runs.values() for run in runs if run.ending is None):
            # An abandoned thread ends with its process.
            run.end = min(
                [run.end, *(each.end for each in self._faults.get(run.process, ()) if each.effect == "stopped")]
            )
        # Each stored job that a producer added, with that add.
        self._jobs = [(job, history.adds[job.label]) for job in history.stored.values() if job.label in history.adds]
        self._by_label = {job.label: job for job, _ in self._jobs}

    # Storing.

    def crashed(self):
        yield from self.history.crashes

    def lost(self):
        for add in self.history.adds.values():
            if add.id is None:
                continue
            if (job := self.history.stored.get(add.id)) is None:
                yield f"{add.label} was acknowledged as {add.id}, which is not stored"
            elif job.label != add.label and not self._share_a_key(add, self.history.adds.get(job.label)):
                yield f"{add.label} was acknowledged as {add.id}, which is {job.label}"

    def doubled(self):
        # A debounced add that is repeated may give its data to two jobs.
        copies = Counter(job.label for job, add in self._jobs if "debounce" not in add.spec)
        yield from (f"{label} is stored {count} times" for label, count in copies.items() if count > 1)

    def phantom(self):
        for job in self.history.stored.values():
            add = self.history.adds.get(job.label)
            if job.tick is None and (add is None or add.aborted):
                yield f"{job.id} ({job.label}) is stored, but no add of it was committed"
        yield from (
            f"{job_id} ran, but is not stored" for job_id in self.history.runs.keys() - self.history.stored.keys()
        )

    def stuck(self):
        for job in self.history.stored.values():
            if job.status not in FINISHED or job.owes:
                yield f"{job.id} ({job.label}) is {job.status}" + " and owes a follow-up" * job.owes

    # Running.

    def wrong_outcome(self):
        for job in self.history.stored.values():
            add = self.history.adds.get(job.label)
            allowed = self._outcomes(add) if add else ("completed",)
            if job.status in FINISHED and job.status not in allowed:
                yield f"{job.id} ({job.label}) is {job.status}, not {allowed[0]}"

    def stale_write(self):
        """Handlers return their attempt's number, and some store it as state."""
        for job in self.history.stored.values():
            if job.status == "completed":
                last = self._last_run(job)
                if last is None or last.ending != "ok":
                    yield f"{job.id} is completed, but its last attempt, {job.attempts}, did not succeed"
                elif job.result != job.attempts or job.state not in (None, job.attempts):
                    yield f"{job.id} has result {job.result} and state {job.state} after attempt {job.attempts}"

    def rerun(self):
        for runs in self.history.runs.values():
            for run, following in pairwise(runs):
                if run.attempt == following.attempt:
                    yield f"{run.id}: {run.process} and {following.process} both ran attempt {run.attempt}"
                elif not self._may_follow(run, following):
                    yield f"{run.id} ran again without a cause: {run}, then {following}"

    def attempt_cost(self):
        """A retry is used only by a handler's failure, or by a stall that a fault on a worker explains."""
        for job in self.history.stored.values():
            if not job.retries and not job.failures:
                continue
            runs = self.history.runs.get(job.id, ())
            stalls = [date for date, kind in job.failures if kind in ("JobStalled", FREE_STALL)]
            charges = ("JobStalled", "JobTimeout") if self._overstays(job.id) else ("JobStalled",)
            charged = sum(kind in charges for _, kind in job.failures)
            if job.retries > sum(run.ending == "failed" for run in runs) + charged:
                yield f"{job.id} used {job.retries} retries: {job.failures}"
            yield from (f"{job.id} stalled at {date} without a cause" for date in stalls if not self._stalls(job, date))

    def blamed_for_another(self):
        """A job that kills its worker costs no other a retry. One without retries must not run twice, so it ends."""
        for job, add in self._jobs:
            runs = self.history.runs.get(job.id, ())
            if "kills" in add.spec or add.spec.get("retry_max") == 0 or job.attempts > len(runs):
                continue  # An attempt that never reached its handler does not say whose it was.
            for date in (date for date, kind in job.failures if kind == "JobStalled"):
                for run in [run for run in runs if run.claimed <= date][-1:]:
                    faults = self._faults.get(run.process, ())
                    if {each.kind for each in faults if each.end >= run.claimed and each.start <= date} == {BY_A_JOB}:
                        yield f"{job.id} ({job.label}) was charged when another job killed {run.process}"

    def early(self):
        for job, add in self._jobs:
            for run in self.history.runs.get(job.id, ()):
                if run.start < add.spec.get("run_at", 0):
                    yield f"{job.id} started {add.spec['run_at'] - run.start:.3f} s early"
                for label in add.spec.get("depends_on", ()):
                    parent = self._by_label.get(label)
                    last = parent and self._last_run(parent)
                    if not last or last.ending != "ok" or last.end > run.start:
                        yield f"{job.id} started before its parent {label} had completed"

    # Groups, keys, ticks and limits.

    def group_overlap(self):
        for group, jobs in self._having("group").items():
            yield from self._crowded(f"the group {group}", self._holds(jobs), 1)

    def group_order(self):
        position = {label: index for index, label in enumerate(self.history.adds)}
        for group, jobs in self._having("group").items():
            starts = sorted((start, position[job.label], job.id) for job in jobs for start, _ in self._holds([job]))
            for (_, before, first), (_, after, second) in pairwise(starts):
                if after < before:
                    yield f"in the group {group}, {second} ran after {first}, which was added later"

    def key_shared(self):
        for key, jobs in self._having("unique").items():
            yield from self._crowded(f"the unique key {key}", [self._unfinished(job) for job in jobs], 1)
        for option in SOLO:
            for key, jobs in self._having(option).items():
                yield from self._crowded(f"the {option} key {key}", self._holds(jobs), 1)

    def alive_together(self):
        """Also after a timeout, when the first handler's job has failed or finished but its thread goes on."""
        for option in ("group", *KEYS):
            for value, jobs in self._having(option).items():
                for process in {run.process for job in jobs for run in self.history.runs.get(job.id, ())}:
                    yield from self._crowded(f"in {process}, the {option} {value}", self._holds(jobs, process), 1)

    def key_swallowed(self):
        """An add that joined a waiting job is still followed by a run."""
        for option in SOLO:
            latest = {
                key: max((run.start for job in jobs for run in self.history.runs.get(job.id, ())), default=0)
                for key, jobs in self._having(option).items()
            }
            for add in self.history.adds.values():
                if add.id and option in add.spec and latest.get(add.spec[option], 0) < add.offered:
                    yield f"no run of the {option} key {add.spec[option]} followed {add.label}"

    def ticks(self):
        for tick, following in pairwise(sorted(job.tick for job in self.history.stored.values() if job.tick)):
            if not math.isclose(following - tick, TICK, abs_tol=0.01):
                yield f"the tick {tick} is followed by {following}"

    def over_concurrency(self):
        yield from self._crowded("the name seated", self._holds(self._having("name")["seated"]), self.history.seats)

    def over_rate(self):
        windows = [(start, start + 1) for start, _ in self._holds(self._having("name")["rated"])]
        yield from self._crowded("one second of the name rated", windows, self.history.rate)

    # What the rules share.

    def _having(self, option):
        jobs = defaultdict(list)
        for job, add in self._jobs:
            if option in add.spec:
                jobs[add.spec[option]].append(job)
        return jobs

    def _last_run(self, job):
        return next((run for run in self.history.runs.get(job.id, ()) if run.attempt == job.attempts), None)

    def _share_a_key(self, add, other):
        return other is not None and any(key in add.spec and add.spec[key] == other.spec.get(key) for key in KEYS)

    def _outcomes(self, add):
        if add.spec.get("fails") == ALWAYS or "kills" in add.spec:
            return ("terminated",)
        if "overstays" in add.spec and add.spec.get("retry_max") == 0:
            return ("terminated", "completed")  # A frozen worker may find the thread ended before its timer fires.
        if any(self._outcomes(self.history.adds[label]) != ("completed",) for label in add.spec.get("depends_on", ())):
            return ("cancelled",)
        return ("completed",) if add.spec.keys().isdisjoint(SOLO) else ("completed", "cancelled")

    def _overstays(self, job_id):
        job = self.history.stored.get(job_id)
        add = job and self.history.adds.get(job.label)
        return bool(add) and "overstays" in add.spec

    def _lost_from(self, run):
        """The earliest that the run can have lost its job: its process was out of action, and its lease is over."""
        starts = [fault.start for fault in self._faults.get(run.process, ()) if fault.end >= run.claimed]
        return max(min(starts, default=math.inf), run.claimed + self.history.lease)

    def _may_follow(self, run, following):
        if self._lost_from(run) <= following.start:
            return True
        stops = (fault for fault in self._faults.get(run.process, ()) if fault.effect == "stopped")
        handed_back = any(fault.start <= run.end for fault in stops)
        return run.end <= following.start and (run.ending == "failed" or handed_back or self._overstays(run.id))

    def _stalls(self, job, date):
        """Whether a fault explains a stall at this date."""
        runs = [run for run in self.history.runs.get(job.id, ()) if run.claimed <= date]
        if runs and self._lost_from(runs[-1]) <= date:
            return True
        # An attempt that never reached its handler does not say whose it was, so a fault on any worker will do.
        if job.attempts <= len(self.history.runs.get(job.id, ())):
            return False
        add = self.history.adds.get(job.label)
        since = runs[-1].claimed if runs else job.tick or (add.offered if "debounce" not in add.spec else 0)
        workers = (fault for target, faults in self._faults.items() if target.startswith("worker") for fault in faults)
        return any(fault.start <= date and fault.end >= since for fault in workers)

    def _holds(self, jobs, process=None):
        """When each of these jobs' runs, in any process or in this one, certainly held its job."""
        spans = []
        for job in jobs:
            for run in self.history.runs.get(job.id, ()):
                if process in (None, run.process) and run.start < (end := min(run.end, self._lost_from(run))):
                    spans.append((run.start, end))
        return spans

    def _unfinished(self, job):
        """When the job was certainly stored and unfinished."""
        runs = self.history.runs.get(job.id, ())
        since = min([self.history.adds[job.label].acknowledged, *(run.start for run in runs)])
        last = self._last_run(job)
        if job.status not in FINISHED:
            return since, math.inf
        return since, last.end if last and last.ending and not self._overstays(job.id) else since

    def _crowded(self, what, spans, most):
        inside = 0
        for at, step in sorted(edge for start, end in spans if start < end for edge in ((start, 1), (end, -1))):
            inside += step
            if step > 0 and inside > most:
                yield f"{what} had {inside} jobs at {at}, and allows {most}"


RULES = [name for name in vars(Checker) if not name.startswith("_")]
