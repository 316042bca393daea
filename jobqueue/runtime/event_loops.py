"""Event loops that work whatever the host has done to the interpreter."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from jobqueue.runtime import greenlets
from jobqueue.runtime.clock import monotonic, unfreeze
from jobqueue.runtime.executors import outlast_main_thread

T = TypeVar("T")


def new_event_loop() -> asyncio.AbstractEventLoop:
    loop = greenlets.new_event_loop() if greenlets.is_patched() else asyncio.new_event_loop()
    if isinstance(loop, asyncio.BaseEventLoop):
        vars(loop)["time"] = monotonic
    outlast_main_thread(loop)
    return loop


def adopt(loop: asyncio.AbstractEventLoop) -> None:
    """Fit a loop, which may be the application's, for the driver. Most need nothing."""
    unfreeze(loop)
    greenlets.mend_driver_tls()
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():
        outlast_main_thread(loop)


def run(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, on such a loop."""
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        return runner.run(work)


def cancel_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """Cancel what is left on a loop that has stopped, and give it a moment to end."""
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks, timeout=2))
