"""Finding the next ready jobs. While jobs go quickly, the next ones are read during the claim."""

import math

from jobqueue.model.document import BULK, READY, Doc
from jobqueue.runtime.clock import monotonic
from jobqueue.store.contention import Contention
from jobqueue.store.floors import Accepts, Floors
from jobqueue.store.places import FIRST, after, is_placed, place_of
from jobqueue.store.store import BATCH, Store
from jobqueue.store.writes import apply

_LANES_PER_QUERY = 200  # With more, the server sorts in memory.
_USUAL_AHEAD = 100
_AHEAD_FRESH_FOR = 0.1
_QUICK_READ = 0.005  # Slower reads mean large jobs, which a worker should not hold more of than it can run.


class Scanner:
    def __init__(self, store: Store) -> None:
        self.contention = Contention()
        self.floors = Floors()
        self._store = store
        self._newcomer: Doc | None = None  # The only news, if that is a whole job.
        self._ahead: list[Doc] = []  # Read already, and behind the floors.
        self._read_at = self._asked_at = -math.inf
        self._read_took = self._asked_after = math.inf
        self._read_count = 0

    def note(self, doc: Doc, is_new: bool = False) -> bool:
        """Take note of a ready job, with `is_new` a whole one just added. False if it does not say where it stands."""
        if not is_placed(doc):
            return False
        self._newcomer = doc if is_new and not self.floors.news else None
        self.floors.note(doc)
        return True

    def put_back(self, docs: list[Doc]) -> None:
        """Have the next scan find again those of the jobs that were passed over."""
        for doc in docs:
            if doc.get("gate") == READY:
                self.note(doc)

    def rewind(self, docs: list[Doc]) -> None:
        """The same, but as though they had not been read, so that they are no news."""
        for doc in filter(is_placed, docs):
            self.floors.lower(doc["priority"], doc["seq"])
        self._drop_ahead()

    async def survey(self) -> None:
        while True:
            heads = await self._store.firsts("claim", {"gate": READY}, "lane", ("priority", "seq"))
            if all(map(is_placed, heads)) or not await self._set_aside_unplaced():
                break
        self.floors.reset([head for head in heads if is_placed(head)])
        self._ahead = []

    async def next(self, most: int, accepts: Accepts, leased: list[str] | None = None) -> list[Doc]:
        """Up to `most` of the next ready jobs, whole. With `leased`, they are read afresh and leave those out."""
        now = monotonic()
        self._asked_after, self._asked_at = now - self._asked_at, now
        if leased is not None:
            self._drop_ahead()
            return await self._read(most, accepts, {"$nor": [{"_id": {"$in": leased}, "rev": BULK}]})
        self._check_ahead(accepts)
        if not self._ahead and (newcomer := self._take_newcomer(accepts)):
            return [newcomer]
        if not self._ahead:
            return await self._read(most, accepts, {})
        docs, self._ahead = self._ahead[:most], self._ahead[most:]
        return docs

    def should_read_ahead(self, slots: int) -> bool:
        quick = self._asked_after < _AHEAD_FRESH_FOR / 2 and self._read_took < _QUICK_READ
        return quick and not self.contention and len(self._ahead) < slots and not self.floors.exhausted

    async def read_ahead(self, slots: int, accepts: Accepts) -> None:
        self._check_ahead(accepts)
        affordable = int(self._read_count * _QUICK_READ / self._read_took)
        count = max(3 * slots, min(affordable, _USUAL_AHEAD))
        self._ahead = self._ahead + await self._read(count, accepts, {}, once=True)

    def _take_newcomer(self, accepts: Accepts) -> Doc | None:
        """A job that arrives alone in an empty queue needs no read, which is a fifth of its wait."""
        doc, floors, self._newcomer = self._newcomer, self.floors, None
        if doc is None or not (floors.news and floors.exhausted and accepts(doc["lane"]) and floors.cover(accepts)):
            return None
        floors.news.clear()
        return dict(doc)

    def _check_ahead(self, accepts: Accepts) -> None:
        if self._ahead:
            last = self._ahead[-1]
            end = (last["priority"], after(last["seq"])) if is_placed(last) else (math.inf, FIRST)
            if monotonic() - self._read_at > _AHEAD_FRESH_FOR or not self.floors.hold_below(end, accepts):
                self._drop_ahead()

    def _drop_ahead(self) -> None:
        self.put_back(self._ahead)
        self._ahead = []

    async def _read(self, most: int, accepts: Accepts, only: Doc, once: bool = False) -> list[Doc]:
        floors, self._newcomer = self.floors, None
        while (lanes := floors.prepare(accepts)) and not floors.exhausted:
            priority, began = min(floors.by_priority, default=math.inf), monotonic()
            if priority < floors.unseen:
                docs = await self._within(priority, only, lanes, most)
            else:
                docs = await self._find({"priority": {"$gte": floors.unseen}, **only}, lanes, ["priority", "seq"], most)
                floors.resume_after(docs[-1] if len(docs) == most else None)
            self._read_at = monotonic()
            self._read_took, self._read_count = max(self._read_at - began, 1e-4), len(docs)
            if docs or once:
                return docs
            self._newcomer = None
        floors.resume_after(None)
        return []

    async def _within(self, priority: float, only: Doc, lanes: list[str], most: int) -> list[Doc]:
        floors = self.floors.by_priority
        query = {"priority": priority, "seq": {"$gte": floors[priority]}, **only}
        while skip := self.contention.skip(floors[priority], most):
            if docs := await self._find(query, lanes, ["seq"], most, skip):
                return docs
            self.contention.narrow(skip // most)
        docs = await self._find(query, lanes, ["seq"], most)
        if len(docs) < most:
            del floors[priority]
        else:
            floors[priority] = after(docs[-1].get("seq"))
        return docs

    async def _find(self, query: Doc, lanes: list[str], order: list[str], most: int, skip: int = 0) -> list[Doc]:
        store, docs = self._store, []
        for start in range(0, len(lanes), _LANES_PER_QUERY):
            some = lanes[start : start + _LANES_PER_QUERY]
            docs += await store.find(
                {"gate": READY, "lane": some[0] if len(some) == 1 else {"$in": some}, **query},
                sort=[(key, 1) for key in order],
                skip=skip,
                limit=most,
                hint="claim",
            )
            if start:
                docs = sorted(docs, key=lambda doc: place_of(doc) if is_placed(doc) else (0, FIRST))[:most]
        return docs

    async def _set_aside_unplaced(self) -> bool:
        kinds = {"lane": "string", "priority": "number", "seq": "timestamp"}
        wrong = [{name: {"$not": {"$type": kind}}} for name, kind in kinds.items()]
        query = {"gate": READY, "$or": [*wrong, {"priority": {"$in": [math.nan]}}, {"priority": {"$type": "decimal"}}]}
        docs = await self._store.find(query, limit=BATCH, hint="claim")
        lacking = [{"seq": None, **doc} for doc in docs]
        return bool(await apply(self._store, lacking, lambda _: None))
