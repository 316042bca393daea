"""Drives a mixed load through a three-node replica set, breaks things meanwhile, and checks the history."""

import argparse
import gc
import math
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from jobqueue.local.binary import DEFAULT_SERIES
from tests.faults.run import faults, load
from tests.faults.run.checker import check
from tests.faults.run.fleet import PRODUCERS, fleet
from tests.faults.run.history import FREE_STALL, History
from tests.faults.run.sabotage import SABOTAGES
from tests.faults.run.settings import Settings
from tests.support.servers import ThreeNodes

SHOWN = 5


def parse():
    parser = argparse.ArgumentParser(
        "scripts/fault-run", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--seed", type=int, default=1, help="decides the load and the faults, though not their exact timing")
    add("--jobs", type=int, default=20_000, help="acknowledged adds, at least")
    add("--faults", type=int, default=len(faults.KINDS), help="how many faults")
    add("--gap", type=float, default=3, help="seconds from one fault to the next")
    add("--kinds", nargs="+", choices=faults.KINDS, default=list(faults.KINDS), metavar="KIND", help="to draw from")
    add("--killers", type=int, default=1, help="jobs that kill their worker each time they run")
    add("--lease", type=float, default=6, help="the workers' lease, in seconds")
    add("--patience", type=float, default=60, help="seconds without progress, after the faults, that mean stuck")
    add("--sabotage", choices=SABOTAGES, help="remove this from the queue; the run should then fail")
    add("--keep", action="store_true", help="keep the journals and logs, as a run with violations does")
    add("--mongodb", default=DEFAULT_SERIES, help="7.0, 8.0, or 8 for the newest 8.x")
    return parser.parse_args()


def pace(options):
    """Spread the load over the time that the faults take, in about one batch a second from each producer."""
    seconds = (options.faults + 1) * options.gap
    share = options.jobs / len(PRODUCERS)
    size = min(max(math.ceil(share / seconds), load.SMALLEST_BATCH), 2000)
    batches = max(math.ceil(share / size), 1)
    return Settings(options.seed, options.lease, size, batches, seconds / batches, options.sabotage, options.killers)


class Cluster(ThreeNodes):
    def _add(self, *option_lists, **options):
        # A killed producer's transaction holds its keys for this long. By default it is a minute.
        lifetime = ["--setParameter", "transactionLifetimeLimitSeconds=10"]
        return super()._add(*([*each, *lifetime] for each in option_lists), **options)


def wait_while_changing(measure, patience):
    """Wait until `measure` gives nothing twice running, or has given nothing new for `patience` seconds."""
    seen, changed, calm = set(), time.monotonic(), 0
    while calm < 2 and time.monotonic() - changed < patience:
        value = measure()
        calm = 0 if value else calm + 1
        if value not in seen:
            seen.add(value)
            changed = time.monotonic()
        time.sleep(1)


def drive(options, folder, report):
    history = History(options.lease, load.SEATS, load.RATE)
    planned = faults.plan(random.Random(options.seed), options.faults, options.kinds)
    with Cluster(options.mongodb) as server, server.client() as client:
        jobs = client.jobqueue[f"jobqueue.{load.QUEUE}.jobs"]
        with fleet(server, folder, pace(options), proxied=True) as (q, members):

            def adding():
                busy = [slot for slot in PRODUCERS if members[slot].process.poll() is None]
                return tuple(path.stat().st_size for path in folder.glob("*.tally")) if busy else ()

            def unfinished():
                gates = {"gate": {"$in": ["parents", "time", "key", "line", "run"]}, "at": {"$exists": True}}
                return sum(map(jobs.count_documents, (gates, {"gate": "ready"}, {"todo": True})))

            injector = faults.Injector(server, jobs, members, history, report)
            with injector.supervising():
                injector.run(planned, options.gap)
                report("the faults are over")
                wait_while_changing(adding, options.patience + 30)
                if adding():
                    history.crashes.append("a producer's add never returned")
                q.unschedule("tick")
                report(f"the adds are over, with {unfinished():,} jobs unfinished")
                wait_while_changing(unfinished, options.patience)
            history.crashes += filter(None, (member.crash() for member in members.values()))
        history.read_queue(jobs)
    history.read_journals(folder)
    return history


def totals(history):
    stored, runs = history.stored.values(), history.runs.values()
    failures = Counter(kind for job in stored for _, kind in job.failures)
    return {
        "adds acknowledged": sum(add.id is not None for add in history.adds.values()),
        "jobs stored": len(stored),
        **Counter(f"  {job.status}" for job in stored),
        "runs": sum(map(len, runs)),
        "  from ranges": history.leased,
        "timeouts": failures["JobTimeout"],
        "stalls": failures["JobStalled"] + failures[FREE_STALL],
        "  charged": failures["JobStalled"],
        "faults": len(history.faults),
        **dict(sorted(Counter(f"  {fault.kind}" for fault in history.faults).items())),
    }


def main():
    options, began = parse(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="fault-run-"))
    gc.set_threshold(100_000)  # The history is millions of small objects.

    def report(text):
        print(f"{time.monotonic() - began:6.1f} s  {text}", flush=True)

    report(f"seed {options.seed}, with journals and logs in {folder}")
    history = drive(options, folder, report)
    violations = check(history)
    report("checked")
    for name, count in {**totals(history), "violations": sum(map(len, violations.values()))}.items():
        print(f"{name:<20}{count:>10,}")
    for rule, found in violations.items():
        print(f"{rule}: {len(found):,}", *found[:SHOWN], sep="\n  ")
    if violations or options.keep:
        (folder / "faults.txt").write_text("".join(f"{fault}\n" for fault in history.faults))
    else:
        shutil.rmtree(folder)
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main())
