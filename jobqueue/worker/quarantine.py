"""Running jobs that may kill their worker so that they take few others along. `model.deaths` says which those are."""

import math
from collections.abc import Collection

from jobqueue.model.document import ISOLATED_AFTER, Doc, is_suspect
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.fork import after_fork

_DRAIN_FOR = 5.0  # Long jobs would otherwise keep the process from taking anything at all.
_ISOLATE_FOR = 30.0  # And so would a long suspect.
_LOOK_AGAIN = 0.02


class Quarantine:
    """One for the process. Workers on other threads share it, and a race between them costs only a death."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.workers: dict[object, Collection[object]] = {}  # Each with the attempts that a death would lose.
        self._suspect: tuple[object, str] | None = None  # Its worker and its id.
        self._closed_by: object = None
        self._closed_until = self._resting_until = -math.inf

    def leave(self, worker: object) -> None:
        self.workers.pop(worker, None)
        if self._suspect is not None:
            self.release(worker, {self._suspect[1]})
        if self._closed_by is worker:
            self._open()

    def has_room(self) -> bool:
        return self._suspect is None and monotonic() >= self._resting_until

    def pause_for(self, worker: object) -> float:
        """How long this worker should claim nothing."""
        if self._closed_by is None or monotonic() >= self._closed_until:
            return 0
        drained = self._closed_by is worker and self._suspect is None and not self._is_busy()
        return 0 if drained else _LOOK_AGAIN

    def select(self, worker: object, docs: list[Doc]) -> list[Doc]:
        """Those of the jobs that may be claimed now. A suspect among them must be released."""
        if self._closed_by is None and not any("deaths" in doc for doc in docs):
            return docs
        drained = self._closed_by is worker and self._suspect is None and monotonic() < self._closed_until + 1
        if drained or monotonic() >= self._closed_until + 1:
            self._open()
        suspect = next(filter(_is_suspect, docs), None) if self.has_room() else None
        if suspect is None or suspect["deaths"] < ISOLATED_AFTER:
            docs = [doc for doc in docs if doc is suspect or not _is_suspect(doc)]
        elif drained or not self._is_busy():
            self._closed_by, self._closed_until, docs = worker, monotonic() + _ISOLATE_FOR, [suspect]
        else:
            self._closed_by, self._closed_until = worker, monotonic() + _DRAIN_FOR
            return []
        if suspect is not None:
            self._suspect = worker, suspect["_id"]
        return docs

    def release(self, worker: object, ids: Collection[str], refused: bool = False) -> None:
        """These jobs are not held by the worker. With `refused`, a limit has kept them from starting."""
        if self._suspect is not None and self._suspect[0] is worker and self._suspect[1] in ids:
            if refused and self._closed_by is worker:
                self._resting_until = monotonic() + _DRAIN_FOR  # Or the process would drain again and again.
            self._suspect = None
            self._open()

    def _open(self) -> None:
        self._closed_by, self._closed_until = None, -math.inf

    def _is_busy(self) -> bool:
        return any(list(self.workers.values()))


def _is_suspect(doc: Doc) -> bool:
    return type(doc.get("deaths")) is int and is_suspect(doc)  # Damage is found only by the claim.


quarantine = Quarantine()
after_fork(quarantine.reset)
