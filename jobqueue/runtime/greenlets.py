"""Event loops under gevent, whose threads are greenlets that share one real thread."""

import asyncio
import os
import selectors
import sys
import threading
from collections.abc import Callable
from typing import Any


def is_patched() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("threading"))


def start_real_thread(function: Callable[[], None], has_started: Callable[[], bool]) -> None:
    """For work that must go on while a greenlet does not yield."""
    original = sys.modules["gevent.monkey"].get_original
    original("_thread", "start_new_thread")(function, ())
    while not has_started():
        original("time", "sleep")(0.001)


def stop_if_forked(pid: int) -> None:
    """Greenlets survive a fork. One that went on would read the parent's sockets, or repeat its work."""
    if os.getpid() != pid and is_patched():
        threading.Event().wait()


def mend_driver_tls() -> None:
    """If PyMongo was imported before gevent patched `ssl`, the class that it kept calls itself without end."""
    if is_patched() and (context := sys.modules.get("pymongo.ssl_context")) is not None:
        vars(context)["SSLContext"] = sys.modules["ssl"].SSLContext


def new_event_loop() -> asyncio.AbstractEventLoop:
    """A loop that only its own greenlet sees as running, and that runs in no forked child.

    A real thread would not do: the application's sessions have sockets that only this thread may use.
    """
    hub = sys.modules["gevent"].get_hub()
    if "jobqueue_tracer" not in vars(hub):
        hub.jobqueue_tracer = _Tracer(hub)
    pid, selector = os.getpid(), selectors.DefaultSelector()
    select = selector.select

    def select_unless_forked(timeout: float | None = None) -> Any:
        ready = select(timeout)
        stop_if_forked(pid)
        return ready

    vars(selector)["select"] = select_unless_forked
    return asyncio.SelectorEventLoop(selector)


class _Tracer:
    """Moves what asyncio keeps for each thread out of sight while the greenlet that it belongs to waits.

    Otherwise Django refuses queries in every other greenlet, and no second loop can start.
    """

    def __init__(self, hub: Any) -> None:
        self._hub = hub
        self._previous = sys.modules["greenlet"].settrace(self)

    def __call__(self, event: str, greenlets: tuple[Any, Any]) -> None:
        origin, target = greenlets
        if target is self._hub and (loop := asyncio._get_running_loop()):
            task = asyncio.current_task(loop)
            origin.jobqueue_asyncio = loop, task, sys.get_asyncgen_hooks()
            if task is not None:
                asyncio._leave_task(loop, task)
            asyncio._set_running_loop(None)
            sys.set_asyncgen_hooks(None, None)
        elif origin is self._hub and (hidden := vars(target).pop("jobqueue_asyncio", None)):
            loop, task, hooks = hidden
            asyncio._set_running_loop(loop)
            if task is not None:
                asyncio._enter_task(loop, task)
            sys.set_asyncgen_hooks(*hooks)
        if self._previous is not None:
            self._previous(event, greenlets)
