"""Hiding and then deleting the jobs whose retention has ended."""

import math

from jobqueue.model.document import RESTING
from jobqueue.store import retention
from jobqueue.store.promote import earliest
from jobqueue.store.store import Store


async def prune(store: Store) -> tuple[dict[str, int], float]:
    expired, deleted, more = await retention.sweep(store, await earliest(store, RESTING))
    return {"expired": expired, "deleted": deleted}, 0 if more else math.inf
