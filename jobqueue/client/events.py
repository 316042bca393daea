"""Listeners. A stream is open only while there is one."""

import asyncio
import collections
import contextlib
import inspect
import logging
import math
import weakref
from collections.abc import Awaitable, Callable, Iterator
from typing import Self

from jobqueue.model.errors import InvalidConfig
from jobqueue.model.options import suggest
from jobqueue.model.quoting import quote
from jobqueue.model.records import EVENTS, SHARED_EVENTS, Event
from jobqueue.runtime.fork import notice_fork, reset_after_fork
from jobqueue.runtime.loop import Loop
from jobqueue.runtime.tasks import call_in, spawn
from jobqueue.store.backend import Backend
from jobqueue.store.feed import Feed, event_feed

log = logging.getLogger("jobqueue")

Callback = Callable[[Event], object]

BACKLOG = 100_000


class Listeners:
    """Callbacks run on the loop where they were registered, or else where the queue is next used."""

    def __init__(self, backend: Callable[[], Backend]) -> None:
        self.callbacks: tuple[tuple[str | None, Callback], ...] = ()
        self.streams: weakref.WeakSet[EventStream] = weakref.WeakSet()
        self._backend = backend
        self._leave_home()
        reset_after_fork(self, Listeners._leave_home)

    def _leave_home(self) -> None:
        self._home: asyncio.AbstractEventLoop | None = None
        self._loop: Loop | None = None
        self._feed: Feed | None = None
        self._unsubscribe: Callable[[], None] | None = None
        self._listening = asyncio.Event()
        self._running: set[asyncio.Task[None]] = set()

    def add(self, kind: str | None, callback: Callback) -> Callable[[], None]:
        if kind is not None and kind not in EVENTS:
            raise InvalidConfig(f"unknown event {quote(kind)}{suggest(kind, EVENTS)}")
        if not callable(callback):
            raise InvalidConfig(f"the callback must be a function, not {quote(callback)}")
        entry = (kind, callback)
        self._change((*self.callbacks, entry))
        return lambda: self._change(tuple(each for each in self.callbacks if each is not entry))

    def attach(self) -> None:
        """Listen on the running loop, unless another loop already does."""
        if not self.callbacks:
            return
        notice_fork()
        if self._home is None or self._home.is_closed():
            self._home, self._feed, self._listening = asyncio.get_running_loop(), None, asyncio.Event()
            self._unsubscribe = self._backend().hub.subscribe("events", self._deliver)
            self._loop = Loop("listening for events", self._step)
            self._loop.start()

    async def ready(self) -> None:
        """Wait until no event can be missed."""
        self.attach()
        if self._home is asyncio.get_running_loop() and not self._listening.is_set():
            await self._backend().store()
            await self._listening.wait()

    async def close(self) -> None:
        for stream in list(self.streams):
            await stream.aclose()
        if self._home is asyncio.get_running_loop() and self._loop is not None:
            await self._loop.stop()
            await self._leave()
            if others := self._running - {asyncio.current_task()}:
                await asyncio.wait(others, timeout=5)

    def _change(self, callbacks: tuple[tuple[str | None, Callback], ...]) -> None:
        self.callbacks = callbacks
        if asyncio._get_running_loop() is not None:
            self.attach()
        if self._home is not None and self._loop is not None:
            call_in(self._home, self._listening.clear)
            call_in(self._home, self._loop.wake)

    async def _step(self) -> float:
        try:
            if any(kind is None or kind in SHARED_EVENTS for kind, _ in self.callbacks):
                if self._feed is None:
                    self._feed = event_feed(await self._backend().store(), self._deliver)
                    self._feed.loop.start()
                await self._feed.tried.wait()
            elif self._feed is not None:
                feed, self._feed = self._feed, None
                await feed.loop.stop()
        finally:
            if self._loop is None or not self._loop.woken:
                self._listening.set()
        return math.inf

    async def _leave(self) -> None:
        feed, self._feed, self._home = self._feed, None, None
        self._listening.set()
        if self._unsubscribe is not None:
            self._unsubscribe()
        if feed is not None:
            await feed.loop.stop()

    def _deliver(self, event: Event) -> None:
        # Not from inside the write that caused it, which a callback could otherwise re-enter.
        asyncio.get_running_loop().call_soon(self._call, event, self.callbacks)

    def _call(self, event: Event, callbacks: tuple[tuple[str | None, Callback], ...]) -> None:
        for kind, callback in callbacks:
            if kind is None or kind == event.type:
                with logged(event):
                    if inspect.isawaitable(pending := callback(event)):
                        task = spawn(_finish(pending, event))
                        self._running.add(task)
                        task.add_done_callback(self._running.discard)


@contextlib.contextmanager
def logged(event: Event) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("a callback for the event %r raised", event.type)


async def _finish(pending: Awaitable[object], event: Event) -> None:
    with logged(event):
        await pending


class EventStream:
    """Every event from now on. A reader that falls `BACKLOG` events behind loses the oldest."""

    def __init__(self, listeners: Listeners) -> None:
        events: collections.deque[Event] = collections.deque(maxlen=BACKLOG)
        arrived = asyncio.Event()

        def keep(event: Event) -> None:  # Holds no reference to the stream, so that dropping it stops it.
            events.append(event)
            arrived.set()

        self._events, self._arrived, self._listeners = events, arrived, listeners
        self._stop = weakref.finalize(self, listeners.add(None, keep))
        self._stop.atexit = False
        listeners.streams.add(self)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._events:
            if not self._stop.alive:
                raise StopAsyncIteration
            self._arrived.clear()
            await self._listeners.ready()
            if self._stop.alive:
                await self._arrived.wait()
        return self._events.popleft()

    async def __aenter__(self) -> Self:
        await self._listeners.ready()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._stop()
        self._arrived.set()
