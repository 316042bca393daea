"""Building indexes, and telling what state they are in."""

import asyncio
from typing import TYPE_CHECKING

from pymongo import IndexModel
from pymongo.asynchronous.collection import AsyncCollection

from jobqueue.model.document import Doc
from jobqueue.model.errors import DatabaseRefused, InvalidConfig
from jobqueue.runtime.tasks import together
from jobqueue.store import failures, schema

if TYPE_CHECKING:
    from jobqueue.store.store import Store

# The server aborts a build when the call's time limit passes, but not when the caller hangs up.
_BUILD_LIMIT = 7 * 86400.0


async def build(
    store: "Store", collection: AsyncCollection[Doc], wanted: list[IndexModel], patience: float
) -> set[str]:
    """Create those that are missing, and name the hidden locks. After a TimeoutError the server builds on."""
    # By default a build waits for every voting member.
    quorum: Doc = {} if store.topology == "standalone" else {"commitQuorum": "majority"}

    async def create(some: list[IndexModel]) -> bool:
        """False if one of them exists with other options."""
        try:
            await store.attempt(lambda: collection.create_indexes(some, **quorum), _BUILD_LIMIT)
        except DatabaseRefused as error:
            if error.code not in failures.INDEX_CONFLICT:
                raise
            return False
        return True

    async with asyncio.timeout(patience):
        if await create(wanted):
            return set()
        differing = [index.document for index in wanted if not await create([index])]
        locks = [spec for spec in differing if spec.get("unique")]
        for spec in locks:
            options = {name: value for name, value in spec.items() if name != "key"}
            if not await create([IndexModel(spec["key"], **options, hidden=True)]):
                raise InvalidConfig(
                    f"{collection.name} has an index in place of {spec['name']!r} that is not the queue's own: "
                    "drop it, and the queue builds the right one"
                )
        return {spec["name"] for spec in locks}


async def faults(store: "Store") -> dict[str, list[str]]:
    """The names of the indexes that are `missing`, `hidden` or `building`. A queue that was never used has none."""
    present = await store.call(store.jobs.index_information)

    async def state(spec: Doc) -> str:
        found = present.get(spec["name"])
        if found is None or found.get("unique") != spec.get("unique"):
            return "missing"
        if found.get("hidden"):
            return "hidden"
        try:  # The list does not say which are finished.
            query = spec.get("partialFilterExpression", {})
            await store.attempt(lambda: store.jobs.find(query, {"_id": 1}, limit=1, hint=spec["name"]).to_list())
        except failures.NoUsableIndex:
            return "building"
        return "ready"

    specs = [index.document for index in schema.JOB_INDEXES] if present else []
    states = await together(*map(state, specs))
    return {
        fault: [spec["name"] for spec, each in zip(specs, states, strict=True) if each == fault]
        for fault in ("missing", "hidden", "building")
    }
