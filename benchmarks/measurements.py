"""Everything that is measured, and at what size. Slow peers get fewer jobs, so that each takes seconds."""

from benchmarks import environments, servers
from benchmarks.model import Measurement

MILLION = 1_000_000
FULL = 50_000
SHORT = 20_000


def work(label: str, target: str, *, once=False, after=None, **settings) -> Measurement:
    return Measurement(label, f"work.{target}", settings, once=once or after is not None, after=after)


def plain(jobs: int, concurrency: int) -> Measurement:
    return work("jobqueue", "drains:plain", jobs=jobs, concurrency=concurrency)


def peer(label: str, target: str, environment, server=None, *, jobs: int, concurrency=100, **more) -> Measurement:
    return Measurement(label, target, {"jobs": jobs, "concurrency": concurrency, **more}, environment, server)


def mongodb_peers(concurrency: int, celery: int, taskiq: int, agenda: int) -> list[Measurement]:
    peers = [
        ("Celery, MongoDB", "peers.celery_mongodb:drain", environments.CELERY, celery),
        ("taskiq, MongoDB", "peers.taskiq_mongodb:drain", environments.TASKIQ, taskiq),
        ("Agenda (Node.js), MongoDB", "agenda_mongodb:drain", environments.AGENDA, agenda),
    ]
    return [peer(*program, jobs=jobs, concurrency=concurrency) for *program, jobs in peers]


PLAIN = plain(FULL, 100)
PLAIN_AT_10 = plain(10_000, 10)
PLAIN_AT_1 = plain(1200, 1)
DRIVER = work("driver-only loop", "driver:drain", jobs=FULL, concurrency=100)

MONGODB_PEERS = mongodb_peers(100, celery=1500, taskiq=1200, agenda=1200)
MONGODB_PEERS_AT_10 = mongodb_peers(10, celery=1200, taskiq=900, agenda=900)
MONGODB_PEERS_AT_1 = mongodb_peers(1, celery=1200, taskiq=900, agenda=600)
BULLMQ_PYTHON = peer(
    "BullMQ for Python, Redis in memory",
    "peers.bullmq_redis:drain",
    environments.BULLMQ_PYTHON,
    servers.redis,
    jobs=14_000,
)
BULLMQ_NODE = peer(
    "BullMQ for Node.js, synced Redis",
    "bullmq_redis:drain",
    environments.BULLMQ_NODE,
    servers.synced_redis,
    jobs=FULL,
)
PGQUEUER = peer(
    "PgQueuer, PostgreSQL",
    "peers.pgqueuer_postgresql:drain",
    environments.PGQUEUER,
    servers.postgresql,
    jobs=FULL,
)

TRICKLED_IN = work("added 50 at a time", "drains:trickled_in", jobs=SHORT)
RESULTS = work("distinct results", "drains:distinct_results", jobs=SHORT)
SLEEPING = work("sleeping jobs", "drains:sleeping", jobs=12_000, concurrency=200)
TASKS = work("typed tasks", "drains:typed_tasks", jobs=SHORT)
UNIQUE = work("unique keys", "drains:keyed", jobs=SHORT, option="unique")
GROUPS = work("groups", "drains:keyed", jobs=SHORT, option="group", keys=1000)
THREADS = work("def handlers", "drains:in_threads", jobs=SHORT)
PROCESSES = work("process executor", "drains:in_processes", jobs=2000, concurrency=4)
FALLING_DUE = work("delayed jobs", "drains:falling_due", jobs=100_000, once=True)
FAILING_ONCE = work("failing jobs", "drains:failing_once", jobs=SHORT)
LIMITED = work("under a limit never reached", "drains:limited", jobs=10_000, once=True)

ADD_FROM_TASKS = work("add_job from tasks", "adds:add", jobs=40_000, tasks=100)
INSERT_FROM_TASKS = work("insert_one", "adds:insert", jobs=6000, tasks=100)
ADD_FROM_THREADS = work("add_job from threads", "adds:add", jobs=10_000, threads=32)
INSERT_FROM_THREADS = work("insert_one", "adds:insert", jobs=6000, threads=32)
ADD_SERIALLY = work("add_job one at a time", "adds:add", jobs=1500)
INSERT_SERIALLY = work("insert_one", "adds:insert", jobs=1500)
ADD_MANY = work("add_jobs", "adds:add", jobs=FULL, batch=1000)
INSERT_MANY = work("insert_many", "adds:insert", jobs=FULL, batch=1000)

_TRICKLE = {"jobs": 150, "concurrency": 100, "warm_up": 10, "gap": 0.02}
LATENCY = work("add to start", "latency:add_to_start", **_TRICKLE)
AGENDA_LATENCY = peer("Agenda", "agenda_mongodb:addToStart", environments.AGENDA, **_TRICKLE)
IDLE = work("idle worker", "latency:idle", seconds=10)
TEN_ALONE = work("with none", "latency:ten_ready", once=True)
TEN_BEHIND = work("ten jobs behind blocked ones", "latency:ten_ready", backlog=500_000, once=True)

EIGHT_WORKERS = work("eight workers", "fleet:competing", jobs=FULL, workers=8)
RATE_LIMITED = work("rate limit", "fleet:rate_limited", workers=4, rate=200, seconds=5, once=True)

UNJOINED = work("10,000 plain jobs", "workflows:fan_in", jobs=10_000, joined=False)
FAN_IN = work("fan-in of 10,000", "workflows:fan_in", jobs=10_000)
LARGE_FAN_IN = work("fan-in of 100,000", "workflows:fan_in", jobs=100_000, once=True)
CHAIN = work("chain", "workflows:chain", jobs=200)

HELP = work("jobqueue --help", "operating:command", words="--help", times=5, once=True)

# One queue is filled, then drained, and then serves every measurement of a million finished jobs.
FILLED = Measurement("filling the large queue", "work.million:add_all", {"jobs": MILLION}, once=True, shared=True)
BACKLOG = work("head of the large queue", "million:drain_head", jobs=FULL, after=FILLED)
DRAINED = work("rest of the large queue", "million:drain_rest", backlog=MILLION, after=BACKLOG)
FINISHED_KEPT = work("beside the finished jobs", "drains:plain", jobs=FULL, concurrency=100, after=DRAINED)
REANIMATE = work("reanimating", "million:reanimate", backlog=MILLION, after=DRAINED)

# NAME and ID stand for the queue and one of its jobs.
COMMAND_LINES = ["summary -q NAME", "list -q NAME", "show ID -q NAME"]
PAGE_PATHS = [
    "/",
    "/queues/NAME",
    "/queues/NAME/jobs",
    "/queues/NAME/jobs?status=terminated&error=refused",
    "/queues/NAME/jobs/ID",
    "/queues/NAME/workers",
]
WATCHED_PATH = "/queues/NAME"

COMMANDS = [work(f"jobqueue {words}", "operating:command", words=words, after=DRAINED) for words in COMMAND_LINES]
PAGES = [work(f"page {path}", "operating:page", path=path, after=DRAINED) for path in PAGE_PATHS]
# Long enough for the dashboard to repeat its dearest reads.
UNWATCHED = work("no dashboard", "drains:plain", jobs=6 * FULL, concurrency=100, after=DRAINED)
WATCHED = work("open dashboard", "operating:drain_while_watched", jobs=6 * FULL, path=WATCHED_PATH, after=DRAINED)
