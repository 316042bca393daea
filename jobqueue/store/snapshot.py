"""Reading the queue as it was at one instant. A job that changes state moves between indexes and within them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from bson import Timestamp
from pymongo.asynchronous.collection import AsyncCollection
from pymongo.read_concern import ReadConcern

from jobqueue.model.document import WAITING, Doc
from jobqueue.model.errors import DatabaseRefused, QueueUnavailable
from jobqueue.store import failures
from jobqueue.store.ranges.view import Leased
from jobqueue.store.selection import index_for
from jobqueue.store.store import Store

T = TypeVar("T")

_MAJORITY_PATIENCE = 1.0


class _At(ReadConcern):
    """The driver's snapshot sessions pick their own instant, which may miss acknowledged writes after a failover."""

    def __init__(self, instant: Timestamp) -> None:
        super().__init__("snapshot")
        self._instant = instant

    @property
    def document(self) -> Doc:
        return {"level": "snapshot", "atClusterTime": self._instant}


@dataclass(frozen=True, slots=True)
class View:
    """Where it is not `frozen`, a read must meet each job in a place that no change of state moves it from."""

    store: Store
    jobs: AsyncCollection[Doc]
    leased: Leased
    frozen: bool

    @classmethod
    async def live(cls, store: Store) -> "View":
        return cls(store, store.jobs, await Leased.read(store), frozen=False)

    def may_use_spans(self, statuses: list[str]) -> bool:
        return self.frozen or (len(statuses) == 1 and WAITING not in statuses)

    def index_for(self, wanted: Doc) -> str | None:
        index = index_for(wanted)
        return "seq" if index == "status" and not self.may_use_spans(wanted["status"]) else index


async def read(store: Store, work: Callable[[View], Awaitable[T]], *, frozen_above: int = 0) -> T:
    """Do the work on a snapshot, if the queue has more jobs than `frozen_above` and the server can give one."""
    if view := await _freeze(store, frozen_above):
        try:
            return await work(view)
        except DatabaseRefused as error:
            if error.code not in failures.NO_SNAPSHOT:
                raise
    return await work(await View.live(store))


async def _freeze(store: Store, frozen_above: int) -> View | None:
    if store.topology == "standalone":
        return None
    size = await store.call(lambda: store.database.command("count", store.jobs.name))
    if size["n"] <= frozen_above or "operationTime" not in size:
        return None
    instant = _At(size["operationTime"])
    try:
        leased = await Leased.read(store, store.meta.with_options(read_concern=instant), _MAJORITY_PATIENCE)
    except (QueueUnavailable, DatabaseRefused):
        return None  # A snapshot waits for a majority, and operators need counts most when there is none.
    return View(store, store.jobs.with_options(read_concern=instant), leased, frozen=True)
