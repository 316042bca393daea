"""Choosing between the two ways to claim: a slice of a range while a backlog goes quickly, else job by job."""

import asyncio
import itertools
import math
from collections.abc import Container
from dataclasses import dataclass

from jobqueue.model.document import Doc
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.tasks import cancel, spawn
from jobqueue.store.ranges import listing
from jobqueue.store.ranges.board import Board, Lease, Range, board_id, read_board
from jobqueue.store.ranges.fence import needs_fence
from jobqueue.store.ranges.leases import forget
from jobqueue.store.ranges.take import Take
from jobqueue.store.scanner import Scanner
from jobqueue.store.store import Store
from jobqueue.worker.admission import Admission

_LARGE_CLAIM = 20  # A lease costs about as much as claiming this many jobs one by one.
_LARGE_FOR = 0.05
_SHORTEST_RANGE = 200


@dataclass(slots=True)
class Found:
    singly: list[Doc]  # The next jobs, to claim one by one.
    before_range: bool = False  # The jobs after them may be a range's.


class Ranger:
    def __init__(self, store: Store, scanner: Scanner, admission: Admission) -> None:
        self._store = store
        self._scanner = scanner
        self._admission = admission
        self._range: Range | None = None  # Its front is the next job that this worker should start.
        self._near: float | None = None  # The priority whose BULK jobs the next scan is likely to meet.
        self._leases: list[Lease] = []  # This worker's, as far as it knows still on their boards.
        self._extending: asyncio.Task[None] | None = None
        self._large = False  # Whether claims have been large of late.
        self._large_at = -math.inf
        # News can be of a job that committed late, between listed ones. A scan at the end of that list finds it.
        self._scan_after = math.inf
        self._news_covered = 0

    async def is_next(self, free: int) -> bool:
        """Whether the next jobs can be leased without a scan."""
        now = monotonic()
        if free >= _LARGE_CLAIM:
            self._large_at = now
        self._large = now - self._large_at < _LARGE_FOR
        if self._extending and (self._extending.done() or not self._range or self._range.left < free):
            extending, self._extending = self._extending, None
            await extending
        known = self._range
        if known and not (
            known.left
            and self._suits(known.lanes)
            and self._scanner.floors.hold_below((known.priority, known.end), self._admission.accepts)
        ):
            self._range = None
        return self._range is not None

    def take(self, count: int, seconds: float, held: Container[str]) -> Take:
        """`held` are the tokens of the attempts whose outcomes are not stored yet."""
        assert self._range is not None
        board = board_id(self._range.priority)
        finished = [each for each in self._leases if each.board == board and (each.written or each.token not in held)]
        return Take(self._store, self._range, int(min(count, self._scan_after)), seconds, finished)

    def took(self, take: Take) -> None:
        known, count = self._range, len(take.lease.ids) if take.lease else 0
        self._leases = [lease for lease in (*self._leases, take.lease) if lease and lease not in take.dropped]
        if known and take.range_goes_on and self._extending is None:
            # Of several workers, only the one whose lease passes the mark lists more.
            passed = known.left <= listing.LISTED_AT_ONCE // 2 < known.left + count
            if passed or not known.left:
                self._extending = spawn(listing.extend(self._store, known))
        self._scan_after -= count
        if not take.range_goes_on or not self._scan_after:
            self._range = None
        self._scan_after = self._scan_after or math.inf

    async def scan(self, free: int) -> Found:
        """Where the scan comes to jobs that are for a range, it stops there, and the next one reads their board."""
        scanner = self._scanner
        near, self._near = self._near, None
        board = await read_board(self._store, near) if near is not None and self._large else None
        docs = await scanner.next(free, self._admission.accepts, board.leased if board else None)
        singly = list(itertools.takewhile(lambda doc: self._is_loose(doc, board), docs)) if self._large else docs
        if len(singly) == len(docs):
            return Found(docs)
        first = docs[len(singly)]
        if not singly and board and board.priority == first["priority"]:
            if scanner.contention:
                scanner.contention.narrow(1)  # The scan may have skipped jobs, and a range needs no spreading.
            elif not await self._is_worth_entering(board, first):
                return Found(docs)
        self._near = first["priority"]
        scanner.rewind(docs[len(singly) :])
        return Found(singly, before_range=True)

    async def stop(self) -> None:
        await cancel(self._extending)

    async def leave(self) -> None:
        """Call this once every outcome is stored."""
        await forget(self._store, self._leases)

    def _suits(self, lanes: list[str]) -> bool:
        return self._large and all(map(self._admission.is_unlimited, lanes))

    def _is_loose(self, doc: Doc, board: Board | None) -> bool:
        """Whether this worker could not get the job through a range."""
        if not needs_fence(self._store, doc) or not self._suits([doc["lane"]]):
            return True
        return board is not None and board.priority == doc["priority"] and not board.reserves(doc)

    async def _is_worth_entering(self, board: Board, first: Doc) -> bool:
        """Enters the board's range or opens one, unless a rival is quicker. False if claims are better made singly."""
        if board.is_crowded or (board.range and not self._suits(board.range.lanes)):
            return False
        if board.range is None:
            accepts = self._admission.is_unlimited
            run = await listing.next_run(self._store, board.priority, first["seq"], accepts, board.holes)
            if len(run.ids) < _SHORTEST_RANGE:
                return False
            self._range = await listing.open_range(self._store, board, run)
        else:
            self._range, news = board.range, self._scanner.floors.news_taken
            if news != self._news_covered and self._scan_after == math.inf:
                self._scan_after, self._news_covered = board.range.left, news
        return True
