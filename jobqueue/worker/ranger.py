"""Choosing between the two ways to claim: a slice of a range while a backlog goes quickly, else job by job."""

import asyncio
import itertools
import math
import time
from collections.abc import Container

from jobqueue.model.document import Doc
from jobqueue.runtime.tasks import cancel, spawn
from jobqueue.store.ranges import leasing
from jobqueue.store.ranges.board import Board, Lease, Range, board_id, read_board
from jobqueue.store.ranges.fence import forget, needs_fence
from jobqueue.store.scanner import Scanner
from jobqueue.store.store import Store
from jobqueue.worker.admission import Admission

_LARGE_CLAIM = 20  # A lease costs about as much as claiming this many jobs one by one.
_LARGE_FOR = 0.05
_SHORTEST_RANGE = 200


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

    @property
    def is_near(self) -> bool:
        return self._near is not None

    async def is_next(self, free: int) -> bool:
        """Whether the next jobs can be leased without a scan."""
        now = time.monotonic()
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

    def take(self, count: int, seconds: float, held: Container[str]) -> leasing.Take:
        """`held` are the tokens of the attempts whose outcomes are not stored yet."""
        assert self._range is not None
        board = board_id(self._range.priority)
        finished = [each for each in self._leases if each.board == board and (each.written or each.token not in held)]
        return leasing.Take(self._store, self._range, count, seconds, finished)

    def took(self, take: leasing.Take) -> None:
        known = self._range
        if known is None or take.lease is None:
            return
        self._leases = [*(lease for lease in self._leases if lease not in take.finished), take.lease]
        # Of several workers, only the one whose lease passes the mark lists more.
        passed = known.left <= leasing.LISTED_AT_ONCE // 2 < known.left + len(take.lease.ids)
        if (passed or not known.left) and self._extending is None:
            self._extending = spawn(leasing.extend(self._store, known))

    async def scan(self, free: int) -> list[Doc] | None:
        """The next jobs to claim one by one. None if they are a range's, or the board must be read first."""
        scanner, accepts = self._scanner, self._admission.accepts
        near, self._near = self._near, None
        board = await read_board(self._store, near) if near is not None and self._large else None
        found = await scanner.next(free, accepts, board.leased if board else None)
        if not self._large:
            return found

        def is_loose(doc: Doc) -> bool:
            if not needs_fence(self._store, doc) or not self._suits([doc["lane"]]):
                return True
            return board is not None and board.priority == doc["priority"] and not board.reserves(doc)

        loose = list(itertools.takewhile(is_loose, found))
        if len(loose) == len(found):
            return found
        first = found[len(loose)]
        if not loose and board and board.priority == first["priority"]:
            if scanner.contention:
                scanner.contention.narrow(1)  # The scan may have skipped jobs, and a range needs no spreading.
            elif not await self._join(board, first):
                return found
        self._near = first["priority"]
        scanner.rewind(found[len(loose) :])
        return loose or None

    async def stop(self) -> None:
        await cancel(self._extending)

    async def leave(self) -> None:
        """Call this once every outcome is stored."""
        await forget(self._store, self._leases)

    def _suits(self, lanes: list[str]) -> bool:
        return self._large and all(map(self._admission.is_unlimited, lanes))

    async def _join(self, board: Board, first: Doc) -> bool:
        """Use the board's range, or open one. False if these jobs are better claimed one by one."""
        if len(board.leased) > leasing.MOST_LEASED:
            return False
        if board.range is not None:
            if not self._suits(board.range.lanes):
                return False
            self._range = board.range
            return True
        run = await leasing.next_run(self._store, board.priority, first["seq"], self._admission.is_unlimited)
        if len(run.ids) < _SHORTEST_RANGE:
            return False
        self._range = await leasing.open_range(self._store, board, first["seq"], run)
        return True
