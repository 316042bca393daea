"""The queue's depth and lateness, read so that scrapes neither load the database nor wait for it."""

import logging
import math
import threading
import time
from dataclasses import dataclass

from jobqueue.model.errors import JobQueueError
from jobqueue.runtime.clock import monotonic
from jobqueue.telemetry.sources import Reader

log = logging.getLogger("jobqueue")

FRESH_FOR = 5.0
_PATIENCE = 2.0
_CLOCK_FRESH_FOR = 600.0


@dataclass(frozen=True, slots=True)
class Reading:
    counts: dict[str, int]
    due_ages: list[tuple[str | None, float]]  # By name: for how many seconds the oldest ready job has been due.


class Backlog:
    """One read at a time, and none unless somebody asks."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._latest: Reading | None = None
        self._began = self._ended = self._clock_read = -math.inf
        self._clock_offset = 0.0

    def read(self) -> Reading | None:
        """A recent reading, or None while the database does not answer."""
        with self._lock:
            if self._thread is None or (not self._thread.is_alive() and monotonic() - self._ended > FRESH_FOR):
                self._began = monotonic()
                self._thread = threading.Thread(target=self._refresh, name="jobqueue-metrics", daemon=True)
                self._thread.start()
            thread, deadline = self._thread, self._began + _PATIENCE
        thread.join(max(deadline - monotonic(), 0))
        return None if thread.is_alive() else self._latest

    def _refresh(self) -> None:
        previous, self._latest = self._latest, None
        try:
            self._latest = self._ask()
        except JobQueueError as error:
            if previous is not None or self._ended == -math.inf:
                log.warning("the queue's depth is left out of the metrics: %s", error)
        finally:
            self._ended = monotonic()

    def _ask(self) -> Reading:
        if monotonic() - self._clock_read > _CLOCK_FRESH_FOR:
            self._clock_offset, self._clock_read = self._reader.server_info().clock_offset, monotonic()
        counts, lanes = self._reader.summary(), self._reader.lanes()
        now = time.time() + self._clock_offset
        return Reading(
            {status: count for status, count in counts.items() if status != "total"},
            [(lane.name, max(now - lane.date_due.timestamp(), 0)) for lane in lanes],
        )
