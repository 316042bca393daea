"""Showing leased jobs as active to readers, who may have no right to write the leases down."""

from pymongo.asynchronous.collection import AsyncCollection

from jobqueue.model.document import ACTIVE, BULK, WAITING, Doc
from jobqueue.store.ranges.board import Lease
from jobqueue.store.ranges.leases import leases_in
from jobqueue.store.store import Store


class Leased:
    """Read this before the jobs: a lease is dropped only after its jobs have changed."""

    def __init__(self, leases: list[Lease]) -> None:
        self._leases = {job_id: lease for lease in leases for job_id in lease.ids}
        self.ids = list(self._leases)

    @classmethod
    async def read(
        cls, store: Store, source: AsyncCollection[Doc] | None = None, timeout: float | None = None
    ) -> "Leased":
        return cls(await leases_in(store, store.meta if source is None else source, timeout))

    @property
    def query(self) -> Doc:
        """The active jobs that are stored as waiting."""
        return {"_id": {"$in": self.ids}, "rev": BULK}

    def with_status(self, statuses: list[str]) -> Doc:
        stored = {"status": {"$in": statuses}}
        if not self.ids or (ACTIVE in statuses) == (WAITING in statuses):
            return stored
        return {"$or": [stored, self.query]} if ACTIVE in statuses else {**stored, "$nor": [self.query]}

    def show(self, docs: list[Doc]) -> list[Doc]:
        for doc in docs:
            if doc.get("rev") == BULK and doc["_id"] in self._leases:
                self._leases[doc["_id"]].start.apply(doc)
        return docs


NONE_LEASED = Leased([])


async def as_they_stand(store: Store, docs: list[Doc]) -> list[Doc]:
    """Whole jobs that were read without the leases, read again where those may hold them."""
    if not (ids := [doc["_id"] for doc in docs if doc.get("rev") == BULK]):
        return docs
    leased = await Leased.read(store)
    fresh = {doc["_id"]: doc for doc in leased.show(await store.by_ids(ids, None))}
    return [fresh.get(doc["_id"], doc) for doc in docs]
