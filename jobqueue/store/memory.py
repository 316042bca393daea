"""Jobs with `persistent=False`: the same documents and rules, kept in this process."""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from jobqueue.model import attempts, hooks
from jobqueue.model.change import Change, Rule
from jobqueue.model.document import ENDED, GONE, READY, RESTING, TIME, Doc
from jobqueue.model.filters import matches
from jobqueue.model.gates import hide, place

FINISHED_KEPT = 10_000


class MemoryJobs:
    """Heap entries end in a job's `rev` and id. One whose `rev` is outdated is dropped when it is met."""

    def __init__(self, announce: Callable[[Doc, str], None]) -> None:
        self.hooks_known_since: dict[str, float] = {}
        self._announce = announce
        self._lock = threading.RLock()
        self._order = itertools.count()
        self._docs: dict[str, Doc] = {}
        self._ready: dict[str, list[tuple[int, int, int, str]]] = {}
        self._timers: list[tuple[float, int, str]] = []
        self._resting: dict[str, None] = {}  # Oldest first.
        self._owing_hook: dict[str, dict[str, None]] = {}  # By lane.

    def __bool__(self) -> bool:
        return bool(self._docs)

    def __contains__(self, job_id: str) -> bool:
        return job_id in self._docs

    def add(self, doc: Doc) -> Doc:
        with self._lock:
            if doc["_id"] not in self._docs:
                self._file({**doc, "seq": next(self._order)}, "added")
            return self._docs[doc["_id"]]

    def get(self, job_id: str) -> Doc | None:
        doc, now = self._docs.get(job_id), time.time()
        if doc and doc["gate"] in RESTING and doc["status"] != GONE and doc["at"] <= now:
            return {**doc, **hide(doc, now).set}
        return doc

    def find(self, wanted: Doc) -> list[Doc]:
        """Newest first."""
        with self._lock:
            ids = dict.fromkeys(wanted.get("ids", self._docs))
        rest = {name: value for name, value in wanted.items() if name != "ids"}
        found = [doc for doc in map(self.get, ids) if doc and matches(doc, rest)]
        return sorted(found, key=lambda doc: doc["seq"], reverse=True)

    def apply(self, ids: Iterable[str], rule: Rule) -> list[Doc]:
        with self._lock:
            docs = [self._docs[job_id] for job_id in ids if job_id in self._docs]
            return [self._change(doc, change) for doc in docs if (change := rule(doc)) is not None]

    def clear(self) -> None:
        with self._lock:
            for kept in (self._docs, self._ready, self._timers, self._resting, self._owing_hook):
                kept.clear()

    def next_due(self) -> float:
        with self._lock:
            return self._timers[0][0] if self._timers else math.inf

    def take(self, token: str, accepts: Callable[[str], bool], has_hook: Callable[[str], bool]) -> Doc | None:
        """Start the next job, or the next `on_cancel`."""
        with self._lock:
            now = time.time()
            while self._timers and self._timers[0][0] <= now:
                if self._is_current(timer := heapq.heappop(self._timers)):
                    doc = self._docs[timer[-1]]
                    self._change(doc, Change({}, ("hook_at",)) if doc["gate"] == ENDED else place(doc, now))
            for lane, ids in self._owing_hook.items():
                while ids and has_hook(lane):
                    if hooks.is_owed(doc := self._docs[next(iter(ids))], self.hooks_known_since):
                        return self._change(doc, attempts.start_hook(doc, token, now, 0))
                    self._change(doc, hooks.close(doc, now))
            for lane, heap in list(self._ready.items()):
                while heap and not self._is_current(heap[0]):
                    heapq.heappop(heap)
                if not heap:
                    del self._ready[lane]
            if heads := [heap[0] for lane, heap in self._ready.items() if accepts(lane)]:
                return self._change(doc := self._docs[min(heads)[-1]], attempts.start(doc, token, now, 0))
            return None

    def _is_current(self, entry: tuple[Any, ...]) -> bool:
        return bool(self._docs.get(entry[-1], {}).get("rev") == entry[-2])

    def _change(self, doc: Doc, change: Change) -> Doc:
        doc = dict(doc)
        change.apply(doc)
        if change.to_back:
            doc["seq"] = next(self._order)
        if doc["status"] == GONE and doc["gate"] == ENDED and not hooks.is_owed(doc, self.hooks_known_since):
            hooks.close(doc, time.time()).apply(doc)
        self._file(doc, change.event)
        return doc

    def _file(self, doc: Doc, event: str) -> None:
        job_id, gate, rev = doc["_id"], doc["gate"], next(self._order)
        self._unlist(job_id)
        doc.pop("todo", None)
        doc["rev"] = rev
        self._docs[job_id] = doc
        if gate == READY:
            self._push(self._ready.setdefault(doc["lane"], []), (doc["priority"], doc["seq"], rev, job_id))
        if gate in (READY, TIME) and "at" in doc:
            self._push(self._timers, (doc["at"], rev, job_id))
        if gate == ENDED and "hook_at" in doc:
            self._push(self._timers, (doc["hook_at"], rev, job_id))
        elif gate == ENDED:
            self._owing_hook.setdefault(doc["lane"], {})[job_id] = None
        if gate in RESTING:
            self._resting[job_id] = None
            if len(self._resting) > FINISHED_KEPT:
                self._unlist(oldest := next(iter(self._resting)))
                del self._docs[oldest]
        self._announce(doc, event)

    def _unlist(self, job_id: str) -> None:
        if job_id in self._resting:
            del self._resting[job_id]
            self._owing_hook.get(self._docs[job_id].get("lane", ""), {}).pop(job_id, None)

    def _push(self, heap: list[Any], entry: tuple[Any, ...]) -> None:
        if len(heap) > 2 * len(self._docs):
            heap[:] = sorted(filter(self._is_current, heap))
        heapq.heappush(heap, entry)
