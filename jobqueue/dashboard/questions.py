"""The jobs behind each open confirmation page, kept until it is answered."""

from collections.abc import Mapping
from typing import Any

from jobqueue import Queue
from jobqueue.admin.snapshot import Snapshot

_KEPT = 8


class Questions:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._open: list[Snapshot] = []

    def keep(self, snapshot: Snapshot) -> None:
        self._open = [*self._open, snapshot][-_KEPT:]

    async def recall(self, digest: str, filter: Mapping[str, Any]) -> Snapshot | None:
        """The jobs that were counted, or None if they can no longer be told from others."""
        for snapshot in self._open:
            if (snapshot.digest, snapshot.filter) == (digest, filter):
                self._open.remove(snapshot)
                return snapshot
        # Another process asked, or it was long ago. The digest shows whether the filter still takes the same jobs.
        snapshot = await Snapshot.take(self._queue, filter)
        return snapshot if snapshot.digest == digest else None
