"""The client and the database: a standalone server whose clock is this host's."""

from datetime import UTC, datetime
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any, Self

from pymongo.errors import OperationFailure

from jobqueue.model.document import Doc
from jobqueue.store import store
from jobqueue.testing.mock.collection import Collection, atomic

_HOST = "mongomock"
_WIRE_VERSION_OF_8_0 = 25

store._standalones.add(_HOST)  # Its notice is about other processes, and a mock has none.


class Client:
    def __init__(self, client: Any) -> None:
        self.options = SimpleNamespace(timeout=None, server_selection_timeout=30)
        self._init_kwargs = {"host": _HOST}
        self._client = client

    def get_default_database(self, default: str) -> "Database":
        return self.get_database(self._client.get_default_database(default).name)

    def get_database(self, name: str, **_: Any) -> "Database":
        return Database(self._client.get_database(name).delegate)


class Database:
    def __init__(self, database: Any) -> None:
        self.name: str = database.name
        self._database = database

    def with_options(self, **_: Any) -> Self:
        return self

    def __getitem__(self, name: str) -> Collection:
        return Collection(self._database[name])

    async def command(self, name: str, collection: str = "", *, codec_options: Any = None, **options: Any) -> Doc:
        match name:
            case "hello":
                return {"localTime": datetime.now(UTC), "maxWireVersion": _WIRE_VERSION_OF_8_0}
            case "buildInfo":
                return {"version": f"mongomock {version('mongomock')}"}
            case "listCollections":
                return {"cursor": {"firstBatch": [{"info": {"uuid": "never restored"}}]}}
            case "count":
                return {"n": await self[collection].count(**options)}
        raise NotImplementedError(f"the mock has no command {name!r}")

    @atomic
    def list_collection_names(self, **_: Any) -> list[str]:
        return list(self._database.list_collection_names())

    async def watch(self, *_: Any, **__: Any) -> None:
        raise OperationFailure("mongomock has no change streams", 40573)
