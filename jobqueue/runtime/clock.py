"""The clock for timeouts and intervals."""

import functools
import time
from collections.abc import Callable

# Not `time.monotonic`, which an application's tests freeze or move when they use freezegun.
monotonic: Callable[[], float] = (
    functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC) if hasattr(time, "clock_gettime") else time.monotonic
)
