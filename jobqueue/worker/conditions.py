"""The conditions that this process has, for jobs with `requires`."""

import asyncio
import functools
import logging
import math
import socket
from collections.abc import Callable
from typing import Any

from jobqueue.runtime.executors import in_daemon_thread
from jobqueue.runtime.loop import Loop
from jobqueue.runtime.tasks import resolve
from jobqueue.worker.routes import is_async

log = logging.getLogger("jobqueue")

_CHECK_TIMEOUT = 30.0


def reachable(host: str, port: int, timeout: float = 3) -> Callable[[], bool]:
    """A check for `Queue.provide` that passes while a TCP connection to this address can be made."""

    def check() -> bool:
        try:
            socket.create_connection((host, port), timeout).close()
        except OSError:
            return False
        return True

    return check


class Conditions:
    """Safe to change from any thread: both tables are replaced, never edited."""

    def __init__(self) -> None:
        self.present = frozenset({"network"})
        self.checks: dict[str, tuple[Callable[[], Any], float]] = {}
        self.watchers: set[Callable[[], None]] = set()

    def put(self, name: str, present: bool, check: tuple[Callable[[], Any], float] | None = None) -> None:
        others = {each: value for each, value in self.checks.items() if each != name}
        self.checks = others if check is None else {**others, name: check}
        self.record(name, present)

    def record(self, name: str, present: bool) -> None:
        self.present = self.present | {name} if present else self.present - {name}
        for watcher in list(self.watchers):
            watcher()


class Prober:
    """Runs the conditions' checks while a worker runs."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._loops: dict[str, Loop] = {}
        self._seen: dict[str, object] = {}
        self._unanswered: set[str] = set()

    @property
    def answered(self) -> bool:
        return not self._unanswered

    def follow(self) -> None:
        for name, check in self._conditions.checks.items():
            if self._seen.get(name) is not check:
                self._seen[name] = check
                self._unanswered.add(name)
                if name not in self._loops:
                    self._loops[name] = Loop(f"checking the condition {name!r}", functools.partial(self._probe, name))
                    self._loops[name].start()
                self._loops[name].wake()

    async def stop(self) -> None:
        for loop in self._loops.values():
            await loop.stop()

    async def _probe(self, name: str) -> float:
        entry = self._conditions.checks.get(name)
        if entry is None:
            self._unanswered.discard(name)
            return math.inf
        check, every = entry
        try:
            async with asyncio.timeout(_CHECK_TIMEOUT):
                present = bool(await resolve(check() if is_async(check) else await in_daemon_thread(check)))
        except Exception as error:
            present = False
            if name in self._unanswered or name in self._conditions.present:
                log.warning("the check of the condition %r failed, so it is withdrawn: %r", name, error)
        if self._conditions.checks.get(name) is entry:
            self._unanswered.discard(name)
            self._conditions.record(name, present)
        return every
