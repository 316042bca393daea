"""The processes of a run, each behind a link of its own."""

import json
import re
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from itertools import count
from types import SimpleNamespace

from jobqueue import SyncQueue
from tests.faults.run import load
from tests.support.processes import Spawner
from tests.support.proxy import Proxy
from tests.support.waiting import until_sync

WORKERS = ("worker0", "worker1", "worker2")
PRODUCERS = ("producer0", "producer1")
REVIEWER = "reviewer"


class Member:
    """A place in the fleet. Each process that fills it has a name of its own."""

    def __init__(self, slot, spawn, settings, proxies):
        self.slot = slot
        self.proxies = proxies  # By the port of the node that each leads to.
        self._names = (f"{slot}-{number}" for number in count())
        self._spawn = spawn
        self._settings = json.dumps(asdict(settings))

    def start(self):
        self.name = next(self._names)
        ports = json.dumps({port: proxy.port for port, proxy in self.proxies.items()})
        self.process = self._spawn(sys.executable, "-m", "tests.faults.run.process", self.name, self._settings, ports)

    def wait_until_running(self):
        """Returns a worker's id."""
        return until_sync(lambda: re.search(r"worker (\w+) is running", self.process.output), 120, every=0.1)[1]

    def revive(self):
        """Replace a worker that a job has killed, as its supervisor would."""
        if self.process.poll() == load.KILLED_BY_A_JOB:
            self.start()

    def crash(self):
        """Its last words, if it has ended without being asked to."""
        code = self.process.poll()
        if code not in (None, load.KILLED_BY_A_JOB) and (code or self.slot not in PRODUCERS):
            return f"{self.name} ended with {code}: {self.process.output[-600:]}"


@contextmanager
def fleet(server, folder, settings, *, proxied):
    """Set the queue up and start everything. Gives the queue, and the members by slot."""
    with ExitStack() as stack:
        q = stack.enter_context(SyncQueue(load.QUEUE, server.url))
        q.set_limit("seated", concurrency=load.SEATS)
        q.set_limit("rated", rate=f"{load.RATE}/s")
        q.schedule("tick", every=load.TICK, catch_up="all", overlap=True, data={}, retry_max=50, retry_delay=0)
        spawn, members = Spawner(folder, server.scratch, {"JOBQUEUE_URL": server.url}), {}

        def start(*slots):
            for slot in slots:
                proxies = {node.port: stack.enter_context(Proxy(_alone(node))) for node in server.nodes if proxied}
                members[slot] = Member(slot, spawn, replace(settings, began=time.time()), proxies)
                members[slot].start()

        try:
            start(*WORKERS, REVIEWER)
            for slot in WORKERS:
                members[slot].wait_until_running()
            start(*PRODUCERS)
            until_sync(lambda: any(path.stat().st_size for path in folder.glob("*.tally")), 120)
            yield q, members
        finally:
            for process in spawn.processes:
                process.kill_group()


def _alone(node):
    return SimpleNamespace(primary=lambda: node, credentials="", ca_file=None)
