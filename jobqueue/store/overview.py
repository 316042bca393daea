"""What operators ask about the server and the queues on it."""

import math
import re
import time

from pymongo.errors import OperationFailure
from pymongo.read_concern import ReadConcern

from jobqueue.model.calendar import to_datetime
from jobqueue.model.damage import damaged_fields
from jobqueue.model.document import BULK, FAILED, READY, TIME, Doc, split_lane
from jobqueue.model.errors import DatabaseRefused
from jobqueue.model.gates import ready
from jobqueue.model.records import Lane, ServerInfo
from jobqueue.store import failures, indexes, schema
from jobqueue.store.promote import overdue
from jobqueue.store.store import BATCH, Store

_HEADS_LOOKED_BEHIND = 50
_LOOK_BEHIND = 500


async def queue_names(store: Store) -> list[str]:
    pattern = re.compile(rf"{re.escape(schema.PREFIX)}(.+)\.jobs")
    names = await store.call(lambda: store.database.list_collection_names(authorizedCollections=True))
    return sorted(found[1] for name in names if (found := pattern.fullmatch(name)))


async def lanes(store: Store) -> list[Lane]:
    now = store.clock.now()
    jobs = await _lane_heads(store)
    # A retry or a delayed job keeps its early place but is freshly due, so older ones may stand behind it.
    for head in [head for head in jobs if head.get("rev", BULK) != BULK][:_HEADS_LOOKED_BEHIND]:
        behind = {"gate": READY, "lane": head["lane"], "priority": head["priority"]}
        jobs += await store.find(behind, {"lane": 1, "due": 1}, sort=[("seq", 1)], limit=_LOOK_BEHIND, hint="claim")
    # Delayed jobs that are due reach their lanes only when a worker or reviewer moves them.
    for doc in await overdue(store, (TIME,), now, BATCH):
        if not damaged_fields(doc):
            jobs.append({"lane": ready(doc, now).set["lane"], "due": doc["due"]})
    oldest: dict[str, float] = {}
    for job in jobs:
        if isinstance(job.get("lane"), str) and isinstance(job.get("due"), int | float):
            oldest[job["lane"]] = min(oldest.get(job["lane"], math.inf), job["due"])
    return [Lane(*split_lane(lane), to_datetime(due)) for lane, due in oldest.items()]


async def _lane_heads(store: Store) -> list[Doc]:
    """The first job of each lane and priority, so that one that higher priorities keep waiting counts too."""
    found, above = [], -math.inf
    fields = ("priority", "due", "rev")
    while heads := await store.firsts("claim", {"gate": READY, "priority": {"$gt": above}}, "lane", fields):
        sound = [head for head in heads if type(head["priority"]) in (int, float) and type(head["lane"]) is str]
        above = min((head["priority"] for head in sound), default=math.inf)
        found += [head for head in sound if head["priority"] == above]
    return found


async def held_groups(store: Store, limit: int) -> list[Doc]:
    retrying = {"holds": True, "status": FAILED, "gate": TIME}
    ids = []
    for holder in await store.find(retrying, {"group": 1}, limit=5 * limit, hint="holds"):
        line = await store.find({"line": True, "group": holder.get("group")}, {"_id": 1}, limit=2, hint="line")
        if len(line) > 1:  # The holder stands in the line too.
            ids.append(holder["_id"])
        if len(ids) == limit:
            break
    return await store.by_ids(ids, None)


async def server_info(store: Store) -> ServerInfo:
    async def can_watch() -> bool:
        try:
            await (await store.database.with_options(read_concern=ReadConcern("majority")).watch()).close()
        except OperationFailure:
            return False
        return True

    faults = await indexes.faults(store)
    return ServerInfo(
        hosts=store.hosts,
        database=store.database.name,
        version=await _version(store),
        topology=store.topology,
        change_streams=await store.call(can_watch),
        clock_offset=store.clock.now() - time.time(),
        missing_indexes=faults["missing"],
        hidden_indexes=faults["hidden"],
        building_indexes=faults["building"],
    )


async def _version(store: Store) -> str:
    try:
        build = await store.call(lambda: store.database.command("buildInfo"))
    except DatabaseRefused as error:
        if error.code != failures.NOT_IN_STABLE_API:
            raise
        query = {"find": store.meta.name, "filter": {"_id": schema.FORMAT_ID}}
        plan = await store.call(lambda: store.database.command("explain", query, verbosity="queryPlanner"))
        build = plan.get("serverInfo", {})
    return str(build.get("version", "7.0 or later"))
