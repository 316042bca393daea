"""Getting a driver client that belongs to the running event loop."""

import asyncio
import re
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from pymongo import AsyncMongoClient, MongoClient
from pymongo.errors import ConfigurationError, PyMongoError

from jobqueue.model.document import Doc
from jobqueue.model.errors import InvalidConfig, QueueUnavailable
from jobqueue.model.quoting import clip
from jobqueue.runtime.fork import after_fork
from jobqueue.runtime.tasks import cancel, spawn
from jobqueue.store.failures import translate

Client: TypeAlias = AsyncMongoClient[Doc]

# The package's own pools have no bound, as each change stream keeps a connection. Calls have this one.
_CALLS_AT_ONCE = 100
# The store repeats its own writes, which spares the server a session record for each.
_OWN_OPTIONS: Doc = {"maxPoolSize": None, "retryWrites": False}

_URL = re.compile(r"mongodb(?:\+srv)?://(?:(?P<user>.*)@)?(?P<hosts>[^/?]*)", re.DOTALL)
_TIMEOUT_OPTION = re.compile(r"[?&;]timeoutMS=(\d+)", re.IGNORECASE)


def check_url(url: object) -> str:
    if not isinstance(url, str) or not _URL.match(url.strip()):
        raise InvalidConfig("the database URL must start with mongodb:// or mongodb+srv://")
    return url.strip()


def unwrap(value: Any) -> Any:
    """The PyMongo client or session inside one of Motor's."""
    is_motor = any(kind.__module__.startswith("motor.") for kind in type(value).__mro__)
    return value.delegate if is_motor else value


def check_client(client: object) -> None:
    if not isinstance(unwrap(client), AsyncMongoClient | MongoClient):
        raise InvalidConfig(f"client must be a PyMongo or Motor client, not {type(client).__name__}")


def timeout_of(source: Any) -> float | None:
    """The `timeoutMS` of a URL or a client, in seconds."""
    if isinstance(source, str):
        return int(found[1]) / 1000 if (found := _TIMEOUT_OPTION.search(source)) else None
    timeout: float | None = unwrap(source).options.timeout
    return timeout


def hosts_of(client: Client) -> str:
    return ",".join(found["hosts"] if (found := _URL.match(each)) else each for each in _seeds(client))


def _seeds(client: Client) -> list[str]:
    host = client._init_kwargs["host"] or "localhost"
    return [host] if isinstance(host, str) else host


class Share:
    """A client, and how many queues on its loop use it. It closes with the last of them, or with the loop."""

    def __init__(self, client: Client, key: Hashable | None = None) -> None:
        self.client = client
        self.calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self.users = 0
        self.workers = 0
        self.key = key
        self._closer = None if key is None else spawn(self._close_with_loop())
        self._unresolved = any(seed.startswith("mongodb+srv://") for seed in _seeds(client))
        self._lookup: asyncio.Task[None] | None = None
        self._keep_topology()

    def _keep_topology(self) -> None:
        # In a forked child the driver drops it, and gevent cannot patch beside the dead weak proxies that it leaves.
        self._topology = getattr(self.client, "_topology", None)

    async def resolve(self, timeout: float) -> None:
        """Find the hosts of a `mongodb+srv://` URL, once for all callers."""
        if self._unresolved:
            if self._lookup is None or self._lookup.done():
                self._lookup = spawn(_look_up(self.client, timeout))
                self._lookup.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(self._lookup)
            self._unresolved = False
            self._keep_topology()

    async def _close_with_loop(self) -> None:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:  # `asyncio.run` cancels every task as it ends.
            while self.workers:
                await asyncio.sleep(0.01)  # They are handing their jobs back.
            await self._close()

    async def _close(self) -> None:
        if _shares.get(self.key) is self:
            del _shares[self.key]
            try:
                async with asyncio.timeout(1):  # Ending sessions would wait for a server that is down.
                    await self.client.close()
            except TimeoutError:
                await self.client._topology.close()

    async def release(self) -> None:
        self.users -= 1
        if self.users == 0 and self.key is not None:
            await self._close()
            await cancel(self._closer)


async def _look_up(client: Client, timeout: float) -> None:
    """The driver calls every failure of DNS a configuration error, though only an answer can show one."""
    from dns import exception, resolver

    outages = OSError, exception.Timeout, resolver.NoNameservers, resolver.NoResolverConfiguration
    try:
        async with asyncio.timeout(timeout):
            await client.aconnect()
    except (TimeoutError, ConfigurationError) as error:
        if isinstance(error, TimeoutError) or isinstance(error.__context__, outages):
            cause = clip(str(error), 200) or f"no answer within {timeout:g} s"
            raise QueueUnavailable(f"cannot reach MongoDB at {hosts_of(client)}: DNS failed: {cause}") from None
        raise translate(error, hosts_of(client), "") from None


_shares: dict[Hashable, Share] = {}


def _forget_after_fork() -> None:
    _inherited.extend(_shares.values())  # Collecting them would close sockets that the parent uses.
    _shares.clear()


_inherited: list[Share] = []
after_fork(_forget_after_fork)


def borrow(source: Any, *, background: bool = False) -> Share:
    """A client for a URL, or for an application's client: that one itself where this loop may use it."""
    loop = asyncio.get_running_loop()
    if isinstance(source, str):
        return _shared((loop, source), lambda: _open(source))
    given = unwrap(source)
    if isinstance(given, AsyncMongoClient):
        if given._loop is loop or (given._loop is None and not background):
            return Share(given)
    elif not isinstance(given, MongoClient):
        return Share(given)  # The stand-in of `jobqueue.testing`.
    return _copy(given)  # A client serves one loop, and Motor's waits in a few threads that streams would use up.


def for_streams(share: Share) -> Share:
    """A client whose connections a change stream may keep: never the application's own."""
    if share.key is None:
        return _copy(share.client)
    share.users += 1
    return share


def _copy(given: Any) -> Share:
    ours: Doc = {**_OWN_OPTIONS, "connect": False, "document_class": dict, "type_registry": None}
    replaced = {name.lower() for name in ours}
    theirs = {name: value for name, value in given._init_kwargs.items() if name.lower() not in replaced}
    return _shared((asyncio.get_running_loop(), id(given), repr(theirs)), lambda: AsyncMongoClient(**theirs, **ours))


def _shared(key: Hashable, create: Callable[[], Client]) -> Share:
    if key not in _shares:
        _shares[key] = Share(create(), key)
    _shares[key].users += 1
    return _shares[key]


def _open(url: str) -> Client:
    found = _URL.match(url)
    user = (found and found["user"]) or ""
    if re.search(r"[/?@]", user):
        # The driver would take part of the password for a host, and print it.
        raise InvalidConfig(
            "the database URL is not valid: percent-encode '/', '?' and '@' in its password and options"
        )
    try:
        return AsyncMongoClient(url, **_OWN_OPTIONS)
    except (PyMongoError, ValueError, TypeError, OSError) as error:
        password = user.partition(":")[2]
        cause = str(error).replace(password, "***") if password else str(error)
        raise InvalidConfig(f"the database URL is not valid: {cause}") from None
