"""Keeping workers that compete for one backlog out of each other's way."""

import random

from jobqueue.runtime.clock import monotonic

_WIDEST = 64
_FURTHEST_SKIP = 10_000
_HEAD_PATIENCE = 1.0
_FORGET_AFTER = 2.0


class Contention:
    """A worker that loses claims takes a random slice of a window, which widens with each loss."""

    def __init__(self) -> None:
        self._slices = 0.0
        self._lost_at = 0.0
        self._head: tuple[object, float] = (None, 0)

    def __bool__(self) -> bool:
        return self._slices >= 1 and monotonic() - self._lost_at < _FORGET_AFTER

    def learn(self, lost: float) -> None:
        """Take in the share of a claim that went to rivals."""
        if lost:
            self._slices = min((self._slices if self else 0) * (1 + lost) + 1 + 7 * lost, _WIDEST)
            self._lost_at = monotonic()
        else:
            self._slices *= 0.98

    def narrow(self, slices: int) -> None:
        """The backlog has turned out to hold no more than this many slices."""
        self._slices = min(self._slices, slices - 1)

    def skip(self, head: object, size: int) -> int:
        if not self:
            return 0
        now = monotonic()
        if self._head[0] != head:
            self._head = (head, now)
        if now - self._head[1] > _HEAD_PATIENCE:
            return 0  # Chance must not leave the oldest job waiting.
        return random.randint(0, min(int(self._slices), _FURTHEST_SKIP // size)) * size
