"""The clock for timeouts and intervals."""

import asyncio
import functools
import sys
import time
from collections.abc import Callable
from typing import Any

# Not `time.monotonic`, which an application's tests freeze or move when they use freezegun.
monotonic: Callable[[], float] = (
    functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC) if hasattr(time, "clock_gettime") else time.monotonic
)


def unfreeze(loop: asyncio.AbstractEventLoop) -> None:
    """Where freezegun is in use, keep the timers of this loop, and PyMongo's timeouts, on the real clock."""
    real = getattr(sys.modules.get("freezegun.api"), "real_monotonic", None)
    if real is None:
        return
    if isinstance(loop, asyncio.BaseEventLoop):  # uvloop's clock is out of freezegun's reach.
        vars(loop).setdefault("time", real)
    for name, module in list(sys.modules.items()):
        if name.startswith("pymongo.") and module is not None and vars(module).get("time") is time:
            vars(module)["time"] = _TimeModule(real)


class _TimeModule:
    """`time`, with a `monotonic` of its own. freezegun's ignore list would not reach a freeze that exists already."""

    def __init__(self, real: Callable[[], float]) -> None:
        self.monotonic = real

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)
