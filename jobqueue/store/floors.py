"""Where a worker's scans for ready jobs start.

MongoDB steps over every recently deleted index key in a scan's way, so each scan starts at a floor:
the lowest place where a ready job can be. News of a job lowers the floor, and a survey resets it.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from bson import Timestamp

from jobqueue.model.document import Doc
from jobqueue.store.places import Place, after, place_of

Accepts: TypeAlias = Callable[[str], bool]  # Whether the worker can take the jobs of a lane.


class Floors:
    def __init__(self) -> None:
        self.news: dict[tuple[str, float], Timestamp] = {}
        self.news_taken = 0
        self.by_priority: dict[float, Timestamp] = {}
        self.unseen = math.inf  # Priorities from here on have not been looked at.
        self._heads: dict[str, Place] = {}  # No ready job of a lane sorts before its head.
        self._open: set[str] = set()  # The lanes that the floors speak for.

    @property
    def exhausted(self) -> bool:
        return not self.by_priority and self.unseen == math.inf

    def note(self, doc: Doc) -> None:
        key = doc["lane"], doc["priority"]
        if key not in self.news or doc["seq"] < self.news[key]:
            self.news[key] = doc["seq"]

    def lower(self, priority: float, seq: Timestamp) -> None:
        self.by_priority[priority] = min(self.by_priority.get(priority, seq), seq)

    def reset(self, heads: list[Doc]) -> None:
        self._heads, self._open = {head["lane"]: place_of(head) for head in heads}, set()
        self.resume_after(None)

    def resume_after(self, last: Doc | None) -> None:
        """All up to this job has been read, or with None all that there is."""
        self.by_priority = {} if last is None else {last["priority"]: after(last.get("seq"))}
        self.unseen = math.inf if last is None else math.nextafter(last["priority"], math.inf)

    def cover(self, accepts: Accepts) -> bool:
        """Whether they speak for just the lanes that the worker takes now."""
        return self._open == {lane for lane in self._heads if accepts(lane)}

    def hold_below(self, place: Place, accepts: Accepts) -> bool:
        """Whether nothing has turned up since the last scan that may come before this place."""
        earlier = any((priority, seq) < place and accepts(lane) for (lane, priority), seq in self.news.items())
        return not earlier and self.cover(accepts)

    def prepare(self, accepts: Accepts) -> list[str]:
        """Take in the news, and return the lanes to scan."""
        for (lane, priority), seq in self.news.items():
            if lane not in self._heads:
                self._open.add(lane)  # It was empty, so this news is all there is to know of it.
            self._heads[lane] = min(self._heads.get(lane, (priority, seq)), (priority, seq))
            if lane in self._open and accepts(lane):
                self.lower(priority, seq)
        self.news_taken += len(self.news)
        self.news.clear()
        lanes = [lane for lane in self._heads if accepts(lane)]
        if not self._open.issuperset(lanes):
            priority, seq = min(self._heads[lane] for lane in lanes)
            self.by_priority, self.unseen = {priority: seq}, math.nextafter(priority, math.inf)
        self._open = set(lanes)
        return lanes
