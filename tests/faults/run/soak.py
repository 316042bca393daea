"""Runs the mixed load as fast as it drains, and fails unless what each worker holds stays flat."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from jobqueue.local.binary import DEFAULT_SERIES
from tests.faults.run import load
from tests.faults.run.fleet import PRODUCERS, WORKERS, fleet
from tests.faults.run.history import entries
from tests.faults.run.settings import Settings
from tests.support.servers import SingleNode

BATCH = 1000

# How much each figure may rise: a share of its earlier value, plus this much.
ALLOWED = {"memory (MB)": (0.05, 2), "connections": (0, 3), "tasks": (0.25, 20), "threads": (0, 3)}


def trend(figure, values):
    """The medians of the middle and the last third, and whether that is flat. The first third is the warm-up."""
    third = len(values) // 3
    before, after = statistics.median(values[third : 2 * third]), statistics.median(values[2 * third :])
    share, slack = ALLOWED[figure]
    return before, after, after <= before * (1 + share) + slack


def parse():
    parser = argparse.ArgumentParser("scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="how long, at least 1 (default: 20)")
    parser.add_argument("--rate", type=float, default=1e6, help="add at most this many jobs a second")
    parser.add_argument("--mongodb", default=DEFAULT_SERIES, help="7.0, 8.0 (default), or 8 for the newest 8.x")
    options = parser.parse_args()
    if options.minutes < 1 or options.rate <= 0:
        parser.error("--minutes must be at least 1, and --rate more than 0")
    return options


def lag(jobs, gate):
    """For how long the first deadline at a gate has been past."""
    first = jobs.find_one({"gate": gate, "at": {"$gte": 0}}, {"at": 1}, sort=[("at", 1)], hint="deadline")
    return max(time.time() - first["at"], 0) if first else 0


def drive(options, folder):
    """Returns what went wrong meanwhile."""
    interval = BATCH * len(PRODUCERS) / options.rate
    settings = Settings(1, 15, BATCH, sys.maxsize, interval, soak=True)
    with SingleNode(options.mongodb) as server, fleet(server, folder, settings, proxied=False) as (q, members):
        began, added, problems = time.monotonic(), 0, []
        while (left := began + options.minutes * 60 - time.monotonic()) > 0 and not problems:
            time.sleep(left if left < 90 else 60)
            before, added = added, BATCH * sum(path.stat().st_size for path in folder.glob("*.tally"))
            with server.client() as client:
                jobs = client.jobqueue[f"jobqueue.{load.QUEUE}.jobs"]
                documents = jobs.estimated_document_count()
                late = f"expiry {lag(jobs, 'done'):.0f} s late, deletion {lag(jobs, 'gone'):.0f} s"
            minutes, waiting = (time.monotonic() - began) / 60, q.count_jobs(status="waiting")
            print(
                f"{minutes:4.1f} min  {added:,} added, {waiting:,} waiting, {documents:,} documents, {late}", flush=True
            )
            problems += filter(None, (member.crash() for member in members.values()))
            if added == before:  # Producers wait for the backlog to shrink, and an idle worker is flat too.
                problems.append("the load has stopped moving")
        return problems


def judge(folder):
    for worker in WORKERS:
        samples = [figures for _, _, figures in entries(folder / f"{worker}-0.samples")]
        for figure in ALLOWED:
            before, after, flat = trend(figure, [sample[figure] for sample in samples])
            print(f"{worker}  {figure:<12}{before:8.1f} ->{after:8.1f}  {'flat' if flat else 'RISING'}")
            if not flat:
                yield f"{worker}: {figure} rose"


def main():
    options = parse()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        problems = drive(options, Path(folder)) or list(judge(Path(folder)))
    print(*problems or ["everything is flat"], sep="\n")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
