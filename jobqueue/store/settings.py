"""Stored pauses and limits: one document for the queue, and one for each name that has any."""

from jobqueue.model.document import Doc
from jobqueue.model.records import Limit
from jobqueue.model.settings import Settings
from jobqueue.store import schema
from jobqueue.store.revisions import revise
from jobqueue.store.store import Store


async def read_settings(store: Store) -> Settings:
    docs = {doc["_id"]: doc for doc in await store.find(schema.starting_with("config"), source=store.meta)}
    store.prepared = schema.check_format(docs.pop(schema.FORMAT_ID, None), store.name)
    limits = [Limit(doc["name"], doc.get("concurrency"), doc.get("rate")) for doc in docs.values()]
    store.hub.paused = {doc["name"] for doc in docs.values() if doc.get("paused")}
    return Settings(
        paused=store.hub.paused,
        limits={limit.name: limit for limit in limits if limit.concurrency is not None or limit.rate is not None},
    )


async def write_setting(store: Store, name: str | None, fields: Doc, event: str = "") -> None:
    await store.prepare()
    setting_id = "config:queue" if name is None else f"config:name:{name}"
    await revise(store, setting_id, lambda _: {**fields, "name": name}, event)
    store.hub.publish("meta", setting_id)
    if event:
        store.hub.paused = store.hub.paused | {name} if fields["paused"] else store.hub.paused - {name}
        store.hub.emit(event, data=name)
