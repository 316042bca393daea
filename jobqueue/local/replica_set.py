"""Makes one server a replica set, which change streams and transactions need."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pymongo import MongoClient
from pymongo.errors import OperationFailure, PyMongoError

from jobqueue.local.ports import LOOPBACK
from jobqueue.model.errors import LocalServerError
from jobqueue.runtime.clock import monotonic

NAME = "jobqueue"
ELECTION_TIMEOUT = 60
_NOT_YET_INITIALIZED = 94

Client = MongoClient[dict[str, Any]]


def options(name: str = NAME) -> list[str]:
    # The default oplog grows to 5% of the disk.
    return ["--replSet", name, "--oplogSize", "256"]


@contextmanager
def connect(port: int, **client_options: Any) -> Iterator[Client]:
    try:
        with Client(LOOPBACK, port, directConnection=True, timeoutMS=30_000, **client_options) as client:
            yield client
    except PyMongoError as error:
        raise LocalServerError(f"Could not set up MongoDB on {LOOPBACK}:{port}: {error}") from error


def lead_alone(client: Client, port: int) -> None:
    """Make a new server the primary of its own set."""
    client.admin.command("replSetInitiate", _config(port))
    wait_for_primary(client)


def follow_port(client: Client, port: int) -> None:
    """A set knows its member by port, so a server that moved is no member until the set is told."""
    stored = client.local.system.replset.find_one() or {}
    if [member["host"] for member in stored.get("members", [])] != [f"{LOOPBACK}:{port}"]:
        _wait_for(lambda: _reconfigure(client, {**_config(port), "version": stored.get("version", 1)}))


def wait_for_primary(client: Client) -> None:
    _wait_for(lambda: client.admin.command("hello")["isWritablePrimary"])


def _reconfigure(client: Client, config: dict[str, Any]) -> bool:
    try:
        client.admin.command("replSetReconfig", config, force=True)
    except OperationFailure as error:
        # The stored configuration loads a moment after the server starts to listen.
        if error.code == _NOT_YET_INITIALIZED:
            return False
        raise
    return True


def _wait_for(done: Callable[[], object]) -> None:
    deadline = monotonic() + ELECTION_TIMEOUT
    while not done():
        if monotonic() > deadline:
            raise LocalServerError(f"MongoDB was not ready for writes within {ELECTION_TIMEOUT} s.")
        time.sleep(0.05)


def _config(port: int) -> dict[str, Any]:
    return {"_id": NAME, "members": [{"_id": 0, "host": f"{LOOPBACK}:{port}"}]}
