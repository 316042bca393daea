"""Hiding and then deleting the jobs whose retention has ended."""

import math

from jobqueue.maintenance.deadlines import Deadlines
from jobqueue.store import retention
from jobqueue.store.store import Store


async def prune(store: Store, deadlines: Deadlines) -> tuple[dict[str, int], float]:
    expired, deleted, more = await retention.sweep(store, await deadlines.take())
    return {"expired": expired, "deleted": deleted}, 0 if more else math.inf
