"""Putting leases on their jobs, and dropping those that have served."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable

from pymongo import UpdateMany
from pymongo.asynchronous.collection import AsyncCollection

from jobqueue.model.document import BULK, Doc
from jobqueue.store import schema
from jobqueue.store.ranges.board import Lease, leases_on
from jobqueue.store.statements import to_update
from jobqueue.store.store import Store


async def read_leases(store: Store, *, durable: bool, timeout: float | None = None) -> list[Lease]:
    """Only `durable` ones may be written down."""
    return await leases_in(store, store.durable_meta if durable else store.meta, timeout)


async def leases_in(store: Store, source: AsyncCollection[Doc], timeout: float | None) -> list[Lease]:
    boards = await store.find(schema.starting_with("range"), {"leases": 1}, source, timeout)
    return [lease for board in boards for lease in leases_on(board)]


async def write_down(store: Store, leases: Collection[Lease], timeout: float | None = None) -> None:
    if leases:
        claims = [UpdateMany({"_id": {"$in": each.ids}, "rev": BULK}, to_update(each.start, {})) for each in leases]
        await store.call(lambda: store.jobs.bulk_write(claims, ordered=False), timeout)
    for lease in leases:
        lease.written = True


async def write_down_all(store: Store) -> None:
    await write_down(store, await read_leases(store, durable=True))


async def write_down_once(store: Store, lease: Lease) -> None:
    """For a lease's handlers, which may all want it at once."""
    async with lease.writing:
        if not lease.written:
            await write_down(store, [lease])


async def forget(store: Store, leases: Iterable[Lease]) -> None:
    """Drop leases none of whose jobs is BULK any more."""
    paths: dict[str, Doc] = defaultdict(dict)
    for lease in leases:
        paths[lease.board][f"leases.{lease.token}"] = 1
    if requests := [UpdateMany({"_id": board}, {"$unset": unset}) for board, unset in paths.items()]:
        await store.call(lambda: store.meta.bulk_write(requests, ordered=False))


async def take_over(store: Store) -> float:
    """Write down the leases that their workers have left, so that their jobs stall. Returns when the next is due."""
    leases, now = await read_leases(store, durable=True), store.clock.now()
    # A live worker writes its lease down after a third of it.
    halfway = {lease: (lease.started + lease.at) / 2 for lease in leases}
    if left := [lease for lease in leases if halfway[lease] <= now]:
        await write_down(store, left)
        # A worker whose reply was lost learns from the lease which jobs it holds.
        jobs = await store.by_ids([job_id for lease in left for job_id in lease.ids], {"token": 1})
        held = {str(doc.get("token")) for doc in jobs}
        await forget(store, [lease for lease in left if lease.token not in held])
    return min((instant for instant in halfway.values() if instant > now), default=math.inf)
