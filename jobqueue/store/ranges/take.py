"""Leasing a slice from the front of a range."""

from pymongo import ReturnDocument

from jobqueue.model.damage import damaged_fields
from jobqueue.model.document import BULK, RANGE_CLAIM, Doc
from jobqueue.store.ranges.board import MOST_BYTES, Lease, Range, board_id, leases_on, next_ids
from jobqueue.store.ranges.fence import close
from jobqueue.store.store import Store
from jobqueue.store.writes import apply


class Take:
    """One claim of up to `count` jobs, which also drops the `finished` leases. After an error, call `jobs` again."""

    def __init__(self, store: Store, known: Range, count: int, seconds: float, finished: list[Lease]) -> None:
        self.lease: Lease | None = None
        self.dropped: list[Lease] = []
        self.range_goes_on = False
        self._store = store
        self._range = known
        self._count = count
        self._seconds = seconds
        self._finished = finished
        self._sent = False

    async def jobs(self, token: str) -> list[Doc]:
        if self.lease is None:
            board = await self._store.call(lambda: self._end_doubt() if self._sent else self._ask(token))
            self.lease = next((lease for lease in leases_on(board) if lease.token == token), None)
        return await self._read(self.lease) if self.lease else []

    async def _ask(self, token: str) -> Doc:
        store, known = self._store, self._range
        self._sent, now = True, store.clock.now()
        lease = {"ids": next_ids(self._count), "started": now, "at": now + self._seconds}
        fields = {
            f"leases.{token}": {**lease, "rev": RANGE_CLAIM + store.hub.stamp()},
            "range.taken": {"$min": [{"$add": ["$range.taken", self._count]}, "$range.size"]},
            **{f"leases.{each.token}": "$$REMOVE" for each in self._finished},
        }
        possible = [{"$lt": ["$range.taken", "$range.size"]}, {"$lt": [{"$bsonSize": "$$ROOT"}, MOST_BYTES]}]
        board = await store.meta.find_one_and_update(
            {"_id": board_id(known.priority), "range.id": known.id, "$expr": {"$and": possible}},
            [{"$set": fields}],
            # No computed field: the reply to a driver's own retry would lack it.
            {f"leases.{token}": 1, "end": 1, "range.size": 1, "range.taken": 1},
            return_document=ReturnDocument.AFTER,
        )
        if board is not None:
            self.dropped, self.range_goes_on = self._finished, True
            if board["end"] >= known.end:  # Or this worker has listed more since.
                known.end, known.left = board["end"], board["range"]["size"] - board["range"]["taken"]
        return board or {}

    async def _end_doubt(self) -> Doc:
        """A lost request may yet arrive, and a repeat would take other jobs. Ending the range settles it."""
        return await close(self._store, self._range.priority, self._range.end, self._range.end)

    async def _read(self, lease: Lease) -> list[Doc]:
        store = self._store
        found = {doc["_id"]: doc for doc in await store.by_ids(lease.ids, None)}
        started, won, damaged = lease.start.set, [], []
        for job_id in lease.ids:
            doc = found.get(job_id, {})
            if doc.get("rev") != BULK and doc.get("token") != lease.token:
                continue
            if damaged_fields(doc):
                damaged.append(doc)
                continue
            if doc["rev"] == BULK:  # Otherwise the lease is written down already, and a verb may have followed.
                doc.update(started)
            won.append(doc)
        await apply(store, damaged, lambda _: None)
        if store.hub.wants("events"):
            for doc in won:
                store.hub.emit("active", doc["_id"])
        return won
