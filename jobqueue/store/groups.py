"""Handing each group to the job at the head of its line."""

from jobqueue.model.change import Change
from jobqueue.model.document import LINE, Doc
from jobqueue.model.gates import ready
from jobqueue.runtime.tasks import together
from jobqueue.store.statements import Move
from jobqueue.store.store import Store
from jobqueue.store.writes import plan, write

_FIELDS = (
    "_id",
    "rev",
    "status",
    "gate",
    "priority",
    "created",
    "due",
    "seq",
    "at",
    "lane",
    "line",
    "holds",
    "token",
    "name",
    "requires",
    "deaths",
)
_BACK_IN_LINE = Change({"gate": LINE, "at": 0, "todo": True}, ("holds", "offered"))


async def advance(store: Store, groups: set[str]) -> list[Doc]:
    """Returns the jobs that were put back in line, which must be settled."""
    put_back: list[Doc] = []
    while groups:
        among = {"$in": list(groups)}
        heads, held = await together(
            store.firsts("line", {"line": True, "group": among}, "group", _FIELDS),
            store.find({"holds": True, "group": among}, {"group": 1, "rev": 1, "offered": 1}, hint="holds"),
        )
        holders = {doc["group"]: doc for doc in held}
        waiting = [head for head in heads if "holds" not in head]
        free = [head for head in waiting if head["group"] not in holders]
        # A holder that has not started yields to a job that now sorts before it.
        overtaken = [
            holder
            for head in waiting
            if "offered" in (holder := holders.get(head["group"], {})) and holder["_id"] != head["_id"]
        ]
        now = store.clock.now()
        moves: list[Move] = plan(store, free, lambda doc: _offer(doc, now))  # noqa: B023
        written = await write(store, [*moves, *((doc, _BACK_IN_LINE) for doc in overtaken)])
        put_back += [doc for doc in written.done if doc["gate"] == LINE]
        handed = {doc["group"] for doc in written.done if "holds" in doc}
        groups = {doc["group"] for doc in (*free, *overtaken)} - handed
    return await store.by_ids([doc["_id"] for doc in put_back])


def _offer(doc: Doc, now: float) -> Change:
    return ready(doc, now).also({"holds": True, "offered": True})
