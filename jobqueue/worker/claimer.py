"""Claiming chosen jobs in one write, seeing that write through, and starting those that were won."""

import contextlib
import itertools
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from jobqueue.model.deaths import SHARED_PROCESS
from jobqueue.model.document import Doc
from jobqueue.model.errors import DatabaseRefused, QueueUnavailable
from jobqueue.runtime.clock import monotonic
from jobqueue.runtime.loop import Backoff, OnError
from jobqueue.store import claims, keys
from jobqueue.store.ranges.board import Lease
from jobqueue.store.ranges.take import Take
from jobqueue.store.store import Store
from jobqueue.worker.admission import Admitted
from jobqueue.worker.quarantine import quarantine
from jobqueue.worker.slots import Slots
from jobqueue.worker.writer import Writer

T = TypeVar("T")


@dataclass(slots=True)
class Claims:
    """Jobs that a worker has tried to claim, and won."""

    tried: int = 0
    won: int = 0


class Claimer:
    def __init__(
        self,
        store: Store,
        worker_id: str,
        lease: float,
        slots: Slots,
        writer: Writer,
        counts: Claims,
        on_error: OnError,
    ) -> None:
        self.open = True
        self.under_way: dict[str, tuple[float, list[str]]] = {}  # By token: since when, and for which jobs.
        self._store = store
        self._worker_id = worker_id
        self._lease = lease
        self._slots = slots
        self._writer = writer
        self._counts = counts
        self._on_error = on_error
        self._numbers = itertools.count()
        self._hand_back: Callable[[], Awaitable[None]] | None = None

    def token(self) -> str:
        shared = len(quarantine.workers) > 1 or self._store.hub.memory
        return f"{self._worker_id}:{next(self._numbers):x}{SHARED_PROCESS if shared else ''}"

    async def claim(self, admitted: Admitted, began: float) -> claims.Claimed:
        docs, claimed = admitted.docs, claims.Claimed([], 0)

        async def claim() -> tuple[list[Doc], None]:
            nonlocal claimed
            claimed = await claims.claim(self._store, docs, token, self._lease, admitted.seats)
            return claimed.won, None

        self._counts.tried += len(docs)
        with self._announced([doc["_id"] for doc in docs]) as token:
            await self._start(claim, token, began)
        return claimed

    async def lease(self, take: Take, began: float) -> None:
        async def claim() -> tuple[list[Doc], Lease | None]:
            return await take.jobs(token), take.lease

        with self._announced([]) as token:
            won = await self._start(claim, token, began)
        self._counts.tried += won

    async def hand_back_unanswered(self) -> None:
        """Once the dispatcher has stopped: a claim that it was waiting for may have landed."""
        if self._hand_back is not None:
            await self._hand_back()

    @contextlib.contextmanager
    def _announced(self, ids: list[str]) -> Iterator[str]:
        """Meanwhile the keeper renews whatever the claim has taken."""
        token = self.token()
        self.under_way[token] = monotonic(), ids
        try:
            yield token
        finally:
            del self.under_way[token]

    async def _start(
        self, claim: Callable[[], Awaitable[tuple[list[Doc], Lease | None]]], token: str, began: float
    ) -> int:
        answer = None

        async def hand_back() -> None:
            won, lease = answer or await claim()
            self._slots.start([doc for doc in won if "token" in doc], lease, stopped=True)

        self._hand_back = hand_back
        won, lease = answer = await self._see_through(claim)
        self._counts.won += len(won)
        starting = won
        if await self._see_through(lambda: keys.hold_back(self._store, won, token)):
            starting = [doc for doc in won if "token" in doc]
            self._writer.repair()
        self._hand_back = None
        # After a whole lease, another worker may have these jobs, and their permits have lapsed.
        self._slots.start(starting, lease, stopped=not self.open or monotonic() - began > self._lease)
        return len(won)

    async def _see_through(self, claim: Callable[[], Awaitable[T]]) -> T:
        """A claim that failed may have landed, so it is repeated until its result is known."""
        backoff = Backoff("claiming jobs", self._on_error)
        while True:
            try:
                return await claim()
            except (QueueUnavailable, DatabaseRefused) as error:
                await backoff.after(error)
