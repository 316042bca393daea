"""The faults, and their seeded order. Those on different targets overlap."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from subprocess import TimeoutExpired

import pymongo
from pymongo.errors import PyMongoError

from tests.faults.run.fleet import PRODUCERS, REVIEWER, WORKERS
from tests.faults.run.history import Fault
from tests.faults.run.load import KILLED_BY_A_JOB
from tests.support.waiting import until_sync

DATABASE = "database"

# By name: the action, its possible targets, and how often it comes up in one round.
KINDS = {
    "kill-worker": ("kill", WORKERS, 2),
    "stop-worker": ("stop", WORKERS, 1),
    "freeze-worker": ("freeze", WORKERS, 2),
    "cut-worker": ("cut", WORKERS, 2),
    "drop-replies": ("drop_replies", (*WORKERS, *PRODUCERS), 2),
    "kill-reviewer": ("kill", (REVIEWER,), 1),
    "freeze-reviewer": ("freeze", (REVIEWER,), 1),
    "kill-producer": ("kill", PRODUCERS, 1),
    "cut-producer": ("cut", PRODUCERS, 1),
    "kill-primary": ("kill_primary", (DATABASE,), 1),
    "step-down": ("step_down", (DATABASE,), 1),
    "freeze-primary": ("freeze_primary", (DATABASE,), 1),
    "kill-database": ("kill_database", (DATABASE,), 1),
}


def plan(random, count, kinds):
    """Each fault's kind, target, and a number from 0 to 1 that varies it. A round has each kind before any repeat."""
    order = []
    while len(order) < count:
        for turn in (1, 2):
            due = [kind for kind in kinds if KINDS[kind][2] >= turn]
            order += random.sample(due, len(due))
    planned, last = [], None
    for kind in order[:count]:
        targets = KINDS[kind][1]
        last = random.choice([each for each in targets if each != last] or targets)
        planned.append((kind, last, random.random()))
    return planned


class Injector:
    def __init__(self, server, jobs, members, history, report):
        self._jobs = jobs
        self._server = server
        self._members = members
        self._history = history
        self._report = report
        self._busy = {target: threading.Lock() for target in (*members, DATABASE)}

    @contextmanager
    def supervising(self):
        """Meanwhile, replace the workers that jobs kill, apart from any that a fault is being done to."""
        over = threading.Event()

        def supervise():
            while not over.wait(0.2):
                for slot in WORKERS:
                    if self._busy[slot].acquire(blocking=False):
                        self._members[slot].revive()
                        self._busy[slot].release()

        with ThreadPoolExecutor(1) as pool:
            supervisor = pool.submit(supervise)
            try:
                yield
            finally:
                over.set()
            supervisor.result()

    def run(self, planned, gap):
        """Returns once every fault has been healed."""
        with ThreadPoolExecutor(len(self._members) * 4) as pool:
            pending = []
            for fault in planned:
                time.sleep(gap)
                pending.append(pool.submit(self._inject, *fault))
            for each in pending:
                each.result()

    def _inject(self, kind, target, size):
        with self._busy[target]:
            member = self._members.get(target)
            if member and (crash := member.crash()):
                self._history.crashes.append(crash)
                member.start()
            if member:
                member.revive()
            self._report(f"{kind} {member.name if member else ''}")
            getattr(self, KINDS[kind][0])(lambda effect=None: self._recorded(kind, member, effect), member, size)
            time.sleep(1)  # It gets to act on what it finds before the next fault.

    @contextmanager
    def _recorded(self, kind, member, effect):
        fault = Fault(kind, member.name if member else DATABASE, effect, time.time())
        self._history.faults.append(fault)
        yield
        fault.end = time.time()

    def kill(self, recorded, member, size):
        with recorded("killed"):
            member.process.kill_group()
        time.sleep(size)
        member.start()

    def stop(self, recorded, member, size):
        member.wait_until_running()
        with recorded("stopped"):
            member.process.terminate()
            with suppress(TimeoutExpired):
                member.process.wait(90)
        if member.process.poll() not in (0, KILLED_BY_A_JOB):
            self._history.crashes.append(f"{member.name} did not stop cleanly: {member.process.output[-600:]}")
            member.process.kill_group()
        member.start()

    def freeze(self, recorded, member, size):
        if member.slot in WORKERS:
            # Catch it in the middle of a slow job.
            slow = {"token": {"$regex": f"^{member.wait_until_running()}:"}, "data.sleep": {"$gt": 1}}
            self._wait(lambda: self._running({**slow, "started": {"$gt": time.time() - 0.5}}), 4)
        with recorded("isolated"):
            member.process.send_signal(signal.SIGSTOP)
            time.sleep(self._history.lease + 0.5)
            self._wait(lambda: not self._running({"at": {"$lt": time.time()}}), 12)  # Its jobs are taken over.
            time.sleep(1 + 2 * size)
            member.process.send_signal(signal.SIGCONT)

    def cut(self, recorded, member, size):
        with recorded("isolated"):
            for proxy in member.proxies.values():
                proxy.cut(silent=int(size * 100) % 2 == 0)
            time.sleep(1 + (self._history.lease + 6) * size)
            for proxy in member.proxies.values():
                proxy.restore()

    def drop_replies(self, recorded, member, size):
        with recorded():
            for _ in range(10):
                proxy = member.proxies[self._server.primary().port]
                proxy.drop_reply(lambda command: next(iter(command)) in ("insert", "update", "commitTransaction"))
                time.sleep(0.1 + 0.3 * size)

    def kill_primary(self, recorded, _, size):
        with recorded():
            self._server.primary().kill()
            time.sleep(1 + 4 * size)
            self._heal()

    def step_down(self, recorded, _, size):
        def stepped_down():
            with suppress(PyMongoError):  # It refuses while no secondary has caught up.
                return self._server.step_down()

        with recorded():
            until_sync(stepped_down, 120)

    def freeze_primary(self, recorded, _, size):
        with recorded():
            self._server.primary().freeze()
            time.sleep(3 + 4 * size)
            self._heal()

    def kill_database(self, recorded, _, size):
        with recorded():
            self._server.kill()
            self._heal()

    def _running(self, query):
        return self._jobs.find_one({"gate": "run", "at": {"$gte": 0}, **query}, {"_id": 1}, hint="deadline")

    def _wait(self, condition, seconds):
        """No longer than this, as another fault may prevent it."""
        with suppress(AssertionError, PyMongoError), pymongo.timeout(seconds):
            until_sync(condition, seconds, every=0.2)

    def _heal(self):
        def whole():
            with suppress(PyMongoError), self._server.client(timeoutMS=2000) as client:
                members = client.admin.command("replSetGetStatus")["members"]
                return all(member["stateStr"] in ("PRIMARY", "SECONDARY") for member in members)

        self._server.start()
        until_sync(whole, 180, every=0.5)
