"""Where a queue lives, and a connection to it for each event loop that asks."""

import asyncio
import math
import os
from collections.abc import Callable
from typing import Any

from jobqueue.model.errors import InvalidConfig
from jobqueue.model.quoting import quote
from jobqueue.runtime import event_loops
from jobqueue.runtime.background import blocking_calls, is_background, keeper
from jobqueue.runtime.executors import in_daemon_thread
from jobqueue.runtime.fork import notice_fork
from jobqueue.store.clients import borrow, check_url, timeout_of
from jobqueue.store.enqueue import Inserter
from jobqueue.store.hub import Hub, hub_for
from jobqueue.store.store import TIMEOUT, Store
from jobqueue.store.waiters import Waiters

NAME_LIMIT = 100


class Connection:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.inserter = Inserter(store)
        self.waiters = Waiters(store)

    async def close(self) -> None:
        await self.waiters.close()
        await self.inserter.drain()
        await self.store.share.release()


class Backend:
    """`source` is a URL or a client. Without one, `JOBQUEUE_URL` and then `fallback` are asked on first use."""

    def __init__(self, name: str, source: Any, database: str | None, fallback: Callable[[], str]) -> None:
        if isinstance(name, str) and "://" in name:
            raise InvalidConfig("the queue's name comes first and its URL second, as in Queue('emails', url)")
        valid = isinstance(name, str) and 0 < len(name.encode(errors="replace")) <= NAME_LIMIT and name.isprintable()
        if not valid or "$" in name or "" in name.split("."):
            raise InvalidConfig(
                f"a queue's name is 1 to {NAME_LIMIT} bytes of printable text without '$', and has dots only "
                f"between other characters; {quote(name)} is not"
            )
        if database is not None and (not isinstance(database, str) or not database):
            raise InvalidConfig(f"database must be a name, not {quote(database)}")
        self.name = name
        self.source = source
        self.database = database
        self._fallback = fallback
        self._connections: dict[asyncio.AbstractEventLoop, Connection] = {}
        place = os.environ.get("JOBQUEUE_URL") if source is None else source
        notice_fork()
        self._hub = hub_for((place if isinstance(place, str | None) else id(place), database, name))
        self.call_timeout = _call_timeout(place)

    @property
    def hub(self) -> Hub:
        notice_fork()
        return self._hub

    def sibling(self, name: str) -> "Backend":
        return Backend(name, self.source, self.database, self._fallback)

    def connected(self) -> Connection | None:
        """This loop's connection, if it can be used without a call to the server."""
        connection = self._connections.get(asyncio.get_running_loop())
        return connection if connection and connection.store.topology and not connection.store.clock.stale else None

    async def connect(self) -> Connection:
        loop = asyncio.get_running_loop()
        if self.source is None:
            url = os.environ.get("JOBQUEUE_URL")
            self.source = check_url(url) if url else await in_daemon_thread(self._fallback)
            self.call_timeout = _call_timeout(self.source)
        if loop not in self._connections:
            for ended in [each for each in list(self._connections) if each.is_closed()]:
                self._connections.pop(ended, None)
            notice_fork()
            event_loops.adopt(loop)
            share = borrow(self.source, background=is_background(loop))
            self._connections[loop] = Connection(Store(share, self.database, self.name, self.hub))
        connection = self._connections[loop]
        await connection.store.share.resolve(connection.store.timeout)
        await connection.store.open()
        return connection

    async def store(self) -> Store:
        return (await self.connect()).store

    async def close(self) -> None:
        """Connections on the application's other loops close with those loops."""
        for loop in list(self._connections):
            if loop is asyncio.get_running_loop():
                await self._close_here()
            else:
                for background in (keeper, blocking_calls):
                    if background.runs(loop):
                        await background.run(self._close_here())

    async def _close_here(self) -> None:
        if connection := self._connections.pop(asyncio.get_running_loop(), None):
            await connection.close()


def _call_timeout(source: Any) -> float:
    """The most that a bounded call may take: time to connect, set up and write, each under the store's own timeout."""
    if source is None:
        return math.inf  # The local server may have to be installed first.
    return 3 * (timeout_of(source) or TIMEOUT) + 3
