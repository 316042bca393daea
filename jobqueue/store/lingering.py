"""Finding the jobs that keep a lock although they are no longer active, because their handlers have not ended."""

from jobqueue.model.document import ACTIVE, KEY, LINE, Doc
from jobqueue.model.settings import Settings
from jobqueue.runtime.tasks import together
from jobqueue.store.store import Store


async def lingering(store: Store, waiting: list[Doc], settings: Settings | None) -> list[Doc]:
    """Those that may be in the way of these waiting jobs."""
    by_index: dict[str, Doc] = {}
    if groups := [doc["group"] for doc in waiting if doc["gate"] == LINE]:
        by_index["holds"] = {"holds": True, "group": {"$in": groups}}
    if solos := [doc.get("solo", "") for doc in waiting if doc["gate"] == KEY]:
        by_index["solo"] = {"solo": {"$in": solos}}
    if settings and any(limit.concurrency for doc in waiting for limit in settings.limits_on(doc.get("name"))):
        by_index["seats"] = {"seats": {"$exists": True}}
    inactive, fields = {"token": {"$exists": True}, "status": {"$ne": ACTIVE}}, {"name": 1, "group": 1, "solo": 1}
    found = await together(
        *(store.find({**query, **inactive}, fields, hint=index) for index, query in by_index.items())
    )
    return [doc for docs in found for doc in docs]
