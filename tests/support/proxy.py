"""A TCP proxy that breaks the link between a client and MongoDB."""

import asyncio
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass

from jobqueue.local.ports import LOOPBACK
from tests.support.wire import command_in, read_message


@dataclass
class Drop:
    """A reply to lose. `command` is the request that matched; `dropped` turns true once it was answered."""

    matches: object
    silent: bool
    command: dict | None = None
    dropped: bool = False


class Proxy:
    """Leads to the server's present primary, from a thread of its own. Give clients `url`."""

    def __init__(self, server):
        self._port = server.primary().port
        self._credentials = server.credentials
        # Clients talk to the proxy in the clear, so that it can read their commands on every topology.
        self._tls = ssl.create_default_context(cafile=server.ca_file) if server.ca_file else None
        self._drops = []
        self._writers = set()
        self._refusing = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._closed = asyncio.Event()
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self):
        self._thread.start()
        assert self._ready.wait(10)
        return self

    def __exit__(self, *exc_info):
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    def cut(self, *, silent=False):
        """Close every connection, and each new one. With `silent`, keep them open and pass nothing on."""
        self._call(self._flowing.clear if silent else self._refuse)

    def restore(self):
        """End the cut. What a silent one held back arrives late, as it would over TCP."""
        self._refusing = False
        self._call(self._flowing.set)

    def drop_reply(self, matches, *, silent=False):
        """Let the next matching request reach the server, but lose its reply.

        `matches` is a command's name or a predicate on the command. The connection is then closed, or with
        `silent` left open.
        """

        def is_named(command):
            is_probe = str(command.get("insert")).endswith(".meta")  # Setting a queue up inserts one.
            return next(iter(command)) == matches and not is_probe

        drop = Drop(matches if callable(matches) else is_named, silent)
        self._call(lambda: self._drops.append(drop))
        return drop

    def _call(self, action):
        async def call():
            action()

        asyncio.run_coroutine_threadsafe(call(), self._loop).result(10)

    def _refuse(self):
        self._refusing = True
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        listener = await asyncio.start_server(self._link, LOOPBACK, 0)
        self.port = listener.sockets[0].getsockname()[1]
        # Without a direct connection, the driver would learn the members' own addresses and go around.
        self.url = f"mongodb://{self._credentials}{LOOPBACK}:{self.port}/?directConnection=true"
        self._ready.set()
        await self._closed.wait()
        listener.close()
        self._refuse()

    async def _link(self, from_client, to_client):
        writers, pumps, doomed = [to_client], [], []
        try:
            with suppress(OSError, asyncio.CancelledError):
                from_server, to_server = await asyncio.open_connection(LOOPBACK, self._port, ssl=self._tls)
                writers.append(to_server)
                if self._refusing:
                    return
                self._writers.update(writers)
                pumps.append(asyncio.create_task(self._requests(from_client, to_server, doomed)))
                pumps.append(asyncio.create_task(self._replies(from_server, to_client, doomed)))
                done, _ = await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()  # Shows a predicate's own error.
        finally:
            for pump in pumps:
                pump.cancel()
            for writer in writers:
                writer.transport.abort()
            self._writers.difference_update(writers)

    async def _requests(self, reader, writer, doomed):
        async for message in self._messages(reader):
            command = command_in(message) if self._drops else None
            if command and (drop := next((each for each in self._drops if each.matches(command)), None)):
                self._drops.remove(drop)
                drop.command = command
                doomed.append(drop)
            writer.write(message)

    async def _replies(self, reader, writer, doomed):
        # A connection carries one request at a time, so its next reply answers the doomed one.
        async for message in self._messages(reader):
            if not doomed:
                writer.write(message)
                continue
            drop = doomed.pop()
            drop.dropped = True
            if not drop.silent:
                return

    async def _messages(self, reader):
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                message = await read_message(reader)
                await self._flowing.wait()
                yield message
