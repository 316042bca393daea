"""The very jobs that an operator is asked about. A filter applied again would also take others."""

import hashlib
import json
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from jobqueue import Queue
from jobqueue.admin.states import Seen, read_states, states_by_id

BATCH = 1000
_IN_MEMORY = 2**20
_NEWEST = 5


class Snapshot:
    """Beyond a megabyte it lives in a temporary file. `filter` is None where the jobs were picked one by one."""

    def __init__(self, filter: Mapping[str, Any] | None) -> None:
        self.filter = filter
        self.count = 0
        self.newest: list[Seen] = []
        self._offsets: list[int] = []
        self._hash = hashlib.sha256()
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def of(cls, picked: Sequence[Seen]) -> Self:
        snapshot = cls(None)
        snapshot._extend(picked)
        return snapshot

    @classmethod
    async def take(cls, queue: Queue, filter: Mapping[str, Any]) -> Self:
        snapshot = cls(filter)
        async for page in read_states(queue, filter):
            snapshot._extend(page)
        return snapshot

    @property
    def digest(self) -> str:
        """Equal only for the same jobs in the same states."""
        return self._hash.hexdigest()

    def batches(self, newest_first: bool = False) -> Iterator[list[Seen]]:
        for offset in reversed(self._offsets) if newest_first else self._offsets:
            self._file.seek(offset)
            yield [Seen(*each) for each in json.loads(self._file.readline())]

    async def holds_all_of(self, queue: Queue) -> bool:
        """Whether the queue has no job besides these."""
        # Counted first, so that a job that goes meanwhile cannot hide one that came.
        others = await queue.count_jobs()
        for batch in self.batches():
            others -= len(await states_by_id(queue, {}, [seen.id for seen in batch]))
        return others <= 0

    def _extend(self, jobs: Sequence[Seen]) -> None:
        for start in range(0, len(jobs), BATCH):
            line = json.dumps(jobs[start : start + BATCH]).encode() + b"\n"
            self._offsets.append(self._file.tell())
            self._file.write(line)
            self._hash.update(line)
        self.count += len(jobs)
        self.newest = [*reversed(jobs[-_NEWEST:]), *self.newest][:_NEWEST]
