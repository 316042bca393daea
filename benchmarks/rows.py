"""The rows and their targets, in the order that they run. Jobs do nothing, 100 at a time, unless stated."""

from benchmarks import measurements as m
from benchmarks.model import Check, Figure, Measurement, Row

RATE = "jobs/s"
WORKER_MEMORY = ("<", 150)


def speed(label: str, ours: Measurement, *others: Measurement, at_least: float | None = None) -> Check:
    """Throughput as a multiple of the fastest of the others."""
    return Check(label, ours[RATE], tuple(other[RATE] for other in others), at_least and ("≥", at_least))


def beside_plain(name: str, title: str, measurement: Measurement, at_least: float | None) -> Row:
    return Row(name, title, [speed(title, measurement, m.PLAIN, at_least=at_least)])


def beside_mongodb_peers(label: str, ours: Measurement, peers: list[Measurement], at_least: float) -> list[Check]:
    best = speed(f"{label}, against the best MongoDB peer", ours, *peers, at_least=at_least)
    return [best, *(Check(peer.label, peer[RATE]) for peer in peers)]


def within_a_second(measurements: list[Measurement]) -> list[Check]:
    return [Check(f"`{each.label}` on 1,000,000 jobs", each["s"], target=("≤", 1)) for each in measurements]


ROWS = [
    Row(
        "drain",
        "Drain 50,000 jobs beside the driver-only loop",
        [
            speed("Drain 50,000", m.PLAIN, m.DRIVER, at_least=0.7),
            Check("The worker's peak memory", m.PLAIN["MB"], target=WORKER_MEMORY),
        ],
    ),
    Row(
        "peers",
        "Drain at concurrency 100",
        [
            speed("Drain, against PgQueuer", m.PLAIN, m.PGQUEUER, at_least=1),
            speed("Drain, against BullMQ for Python", m.PLAIN, m.BULLMQ_PYTHON, at_least=2),
            speed("Drain, against BullMQ for Node.js", m.PLAIN, m.BULLMQ_NODE),
            *beside_mongodb_peers("Drain", m.PLAIN, m.MONGODB_PEERS, 15),
        ],
    ),
    Row(
        "concurrency-10",
        "Drain at concurrency 10",
        beside_mongodb_peers("Concurrency 10", m.PLAIN_AT_10, m.MONGODB_PEERS_AT_10, 5),
    ),
    Row(
        "concurrency-1",
        "Drain at concurrency 1",
        beside_mongodb_peers("Concurrency 1", m.PLAIN_AT_1, m.MONGODB_PEERS_AT_1, 0.8),
    ),
    beside_plain("small-adds", "A backlog added 50 jobs at a time", m.TRICKLED_IN, None),
    beside_plain("results", "1 KB of data and a different result each", m.RESULTS, 0.5),
    beside_plain("tasks", "Typed tasks", m.TASKS, 0.8),
    beside_plain("unique", "A unique key each", m.UNIQUE, 0.6),
    beside_plain("groups", "1,000 groups", m.GROUPS, 0.3),
    beside_plain("threads", "`def` handlers", m.THREADS, 0.5),
    beside_plain("processes", "The process executor, 4 children", m.PROCESSES, None),
    beside_plain("delayed", "100,000 delayed jobs falling due together", m.FALLING_DUE, 0.5),
    Row(
        "retries",
        "Half of all jobs fail once",
        [Check("Half of all jobs fail once", m.FAILING_ONCE["attempts/s"], (m.PLAIN[RATE],), ("≥", 0.5))],
    ),
    Row(
        "sleep",
        "Jobs that sleep 10 to 100 ms, concurrency 200",
        [Check("200 slots, jobs of 10 to 100 ms", m.SLEEPING["% busy"], target=("≥", 85))],
    ),
    Row(
        "add",
        "Adding jobs, beside bare inserts used the same way",
        [
            speed("`add_job` from 100 tasks", m.ADD_FROM_TASKS, m.INSERT_FROM_TASKS, at_least=5),
            speed("`add_job` from 32 threads", m.ADD_FROM_THREADS, m.INSERT_FROM_THREADS, at_least=2),
            speed("`add_job` one at a time", m.ADD_SERIALLY, m.INSERT_SERIALLY, at_least=0.85),
            speed("`add_jobs`, 1,000 a call", m.ADD_MANY, m.INSERT_MANY, at_least=0.5),
        ],
    ),
    Row(
        "latency",
        "From an add in another process to the start on an idle worker",
        [
            Check("Add to start, median", m.LATENCY["ms"], target=("<", 10)),
            Check("Add to start, median", m.LATENCY["ms"], (m.AGENDA_LATENCY["ms"],), ("≤", 0.5)),
            Check(
                "Add to start, 99th percentile",
                Figure(m.LATENCY, "ms", percentile=99),
                (Figure(m.AGENDA_LATENCY, "ms", percentile=99),),
                ("<", 1),
            ),
        ],
    ),
    Row(
        "workers",
        "8 worker processes on one queue",
        [
            speed("8 worker processes, against one", m.EIGHT_WORKERS, m.PLAIN, at_least=0.5),
            Check("Their claims", m.EIGHT_WORKERS["% won"], target=("≥", 80)),
        ],
    ),
    Row(
        "idle",
        "What an idle worker costs",
        [
            Check("An idle worker's CPU", m.IDLE["% of a core"], target=("<", 1)),
            Check("Its load on the database", m.IDLE["operations/s"], target=("≤", 2)),
        ],
    ),
    Row(
        "fan-in",
        "Add and run a fan-in of 10,000 and of 100,000",
        [
            Check("Fan-in of 10,000", m.FAN_IN["s"], (m.UNJOINED["s"],), ("≤", 3)),
            Check("Fan-in of 100,000", m.LARGE_FAN_IN["s"], (m.FAN_IN["s"],), ("≤", 12)),
        ],
    ),
    Row("chain", "A chain of 200 jobs", [Check("A chain of 200", m.CHAIN["ms a link"], target=("<", 20))]),
    Row(
        "rate",
        "Four workers under a rate of 200/s",
        [
            Check("Four workers under 200/s", m.RATE_LIMITED["% of the rate"], target=("≥", 90)),
            Check("Their busiest second", m.RATE_LIMITED["starts"], target=("≤", 200)),
        ],
    ),
    Row(
        "no-limits",
        "A queue without limits pays nothing for the feature",
        [
            # An outcome for each job and a lease for each hundred. One more write for each would make it 1.02.
            Check("Without limits: documents written", m.PLAIN["updates a job"], target=("<", 1.02)),
            Check("Without limits: operations sent", m.PLAIN["operations per 100 jobs"]),
            speed("With a limit that is never reached", m.LIMITED, m.PLAIN),
        ],
    ),
    Row(
        "blocked",
        "Ten ready jobs behind 500,000 blocked or future ones",
        # "As fast", with room for the noise in timing some milliseconds.
        [
            Check(
                "Ten jobs behind 500,000 that cannot run",
                m.TEN_BEHIND["ms"],
                (m.TEN_ALONE["ms"],),
                ("≤", 1.25),
            )
        ],
    ),
    Row("help", "Start-up of the command line", [Check("`jobqueue --help`", m.HELP["s"], target=("<", 0.4))]),
    Row(
        "backlog",
        "Drain 50,000 from a backlog of 1,000,000",
        [
            speed("A backlog of 1,000,000", m.BACKLOG, m.PLAIN, at_least=0.85),
            Check("The worker's peak memory", m.BACKLOG["MB"], target=WORKER_MEMORY),
        ],
    ),
    Row(
        "finished",
        "Drain 50,000 beside 1,000,000 finished jobs",
        [
            speed("1,000,000 finished jobs kept", m.FINISHED_KEPT, m.PLAIN, at_least=0.85),
            Check("The worker's peak memory", m.FINISHED_KEPT["MB"], target=WORKER_MEMORY),
            Check("Peak memory of the worker that ran them", m.DRAINED["MB"], target=WORKER_MEMORY),
        ],
    ),
    Row(
        "dashboard-cost",
        "What an open dashboard on 1,000,000 jobs costs a worker",
        [speed("Drain under an open dashboard", m.WATCHED, m.UNWATCHED, at_least=0.9)],
    ),
    Row("dashboard", "Each dashboard page on 1,000,000 jobs", within_a_second(m.PAGES)),
    Row("commands", "summary, list and show on 1,000,000 jobs", within_a_second(m.COMMANDS)),
    # Last, since it leaves jobs waiting in the shared queue.
    Row(
        "reanimate",
        "Reanimate 100,000 of 1,000,000 jobs",
        [
            Check("Reanimate 100,000", m.REANIMATE["s"], target=("<", 20)),
            Check("The caller's memory meanwhile", m.REANIMATE["MB more"], target=("<", 20)),
        ],
    ),
]
