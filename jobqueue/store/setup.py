"""Making a queue fit to be written to: a server that suits it, its indexes, and its format document."""

import contextlib
import logging
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pymongo.errors import DuplicateKeyError

from jobqueue.model.document import Doc
from jobqueue.model.errors import DatabaseRefused, InvalidConfig, QueueUnavailable
from jobqueue.runtime.clock import monotonic
from jobqueue.store import failures, indexes, probes, schema
from jobqueue.store.single_flight import SingleFlight

if TYPE_CHECKING:
    from jobqueue.store.store import Store

log = logging.getLogger("jobqueue")

_BUILD_PATIENCE = 3.0  # For indexes that the queue can run without.
_RECHECK_AFTER = 10.0
_MENDING_ROUNDS = 10


class StillBuilding(QueueUnavailable):
    """The unique indexes are not ready, and no lock can be taken without them."""


class Setup:
    """Every step is safe in many processes at once."""

    def __init__(self, store: "Store") -> None:
        self._store = store
        self._flight = SingleFlight(self._run)
        self._began = -math.inf
        self._writes_until = -math.inf
        self._hidden_locks: set[str] = set()  # These still refuse duplicates.

    async def run(self) -> None:
        await self._flight.join()

    async def run_for_a_worker(self) -> None:
        """Wait however long the locks take to build, and wake the jobs that a restore left waiting for nothing."""
        from jobqueue.store.stranded import wake_after_restore  # It is built on the store, which holds this.

        self._writes_until = math.inf
        while True:
            try:
                await self.run()
                break
            except StillBuilding as error:
                log.warning("%s", error)
        await wake_after_restore(self._store)

    def note_write(self) -> None:
        self._writes_until = max(self._writes_until, monotonic() + _RECHECK_AFTER)

    def run_soon(self) -> None:
        """In the background, unless it has just run."""
        if not self._is_recent():
            self._flight.start()

    async def forget(self) -> None:
        """Before a drop. A run that is under way would bring the collections back, so it ends first."""
        await self._flight.wait()
        self._began, self._store.prepared = -math.inf, False

    async def replace(self, index: str) -> None:
        """Rebuild an index that a query could not use. Only a lock is waited for."""
        if monotonic() > self._writes_until:
            return  # A reader builds nothing: during a restore, a unique index would refuse the jobs still to come.
        if index not in schema.LOCK_NAMES:
            self.run_soon()
        elif not self._is_known_hidden(index):
            try:
                await self.run()
            except DatabaseRefused as error:
                if error.code != failures.UNAUTHORIZED:  # An account that only reads takes no lock.
                    raise

    async def enforces(self, locks: Iterable[str], timeout: float | None = None) -> bool:
        """Whether the queue is set up and has these unique indexes now. Anyone may have dropped either."""
        store = self._store
        # A missing collection takes any hint, so the same call reads the format document.
        format_doc = {"$unionWith": {"coll": store.meta.name, "pipeline": [{"$match": {"_id": schema.FORMAT_ID}}]}}

        async def read(lock: str) -> list[Doc]:
            field, hint = ("_id", "_id_") if self._is_known_hidden(lock) else (lock, lock)
            return await (await store.jobs.aggregate([{"$match": {field: ""}}, format_doc], hint=hint)).to_list()

        for lock in locks:
            try:
                found = await store.attempt(lambda: read(lock), timeout)  # noqa: B023
            except failures.NoUsableIndex:
                return False
            store.prepared = schema.check_format(next(iter(found), None), store.name)
            if not store.prepared:
                return False
        return True

    def _is_recent(self) -> bool:
        return monotonic() - self._began < _RECHECK_AFTER

    def _is_known_hidden(self, index: str) -> bool:
        return index in self._hidden_locks and self._is_recent()

    async def _run(self) -> None:
        store, self._began = self._store, monotonic()
        await probes.refuse_collation(store)
        await probes.refuse_unfilled_timestamps(store)
        await self._build_locks()
        for collection, wanted in ((store.jobs, schema.QUERY_INDEXES), (store.meta, schema.META_INDEXES)):
            with contextlib.suppress(TimeoutError):
                await indexes.build(store, collection, wanted, min(_BUILD_PATIENCE, store.timeout))
        current = {"$max": {"version": schema.FORMAT}}
        await store.call(lambda: store.meta.update_one({"_id": schema.FORMAT_ID}, current, upsert=True))
        await store.format()
        await store.open()  # Behind mongos, the shard's clock can be read only now.

    async def _build_locks(self) -> None:
        from jobqueue.store.doubled import free_doubled_locks  # It is built on the store, which holds this.

        store = self._store
        for _ in range(_MENDING_ROUNDS):
            try:
                self._hidden_locks = await indexes.build(store, store.jobs, schema.LOCK_INDEXES, store.timeout)
                return
            except DuplicateKeyError:
                await free_doubled_locks(store)
            except TimeoutError:
                waiting = f"MongoDB at {store.hosts} is still building the unique indexes of the queue {store.name!r}"
                raise StillBuilding(waiting) from None
        raise InvalidConfig(f"the queue {store.name!r} holds jobs that share a lock")
