"""Ending the process although some of its threads never will."""

import atexit
import contextlib
import logging
import os
import sys
import threading
from collections.abc import Iterator

log = logging.getLogger("jobqueue")

_FOR_THREADS = 2.0
_FOR_CALLBACKS = 10.0


@contextlib.contextmanager
def prompt_exit() -> Iterator[None]:
    """Wrap a command's last work. If the interpreter is then kept from exiting, exit with the command's code."""
    code = 1
    try:
        yield
        code = 0
    except KeyboardInterrupt:
        code = 130
        raise
    except SystemExit as error:
        code = error.code if isinstance(error.code, int) else int(error.code is not None)
        raise
    finally:
        _watch_exit(code)


def _watch_exit(code: int) -> None:
    # Whoever takes this runs the atexit callbacks. The one registered last runs first.
    turn = threading.RLock()
    atexit.register(turn.acquire)

    def leave() -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()
        os._exit(code)

    def leave_threads_behind() -> None:
        if turn.acquire(blocking=False):
            log.warning("exiting without waiting for the threads that still run")
            atexit._run_exitfuncs()
            leave()

    # A callback may itself wait for a stuck thread or child.
    for seconds, action in ((_FOR_THREADS, leave_threads_behind), (_FOR_THREADS + _FOR_CALLBACKS, leave)):
        timer = threading.Timer(seconds, action)
        timer.daemon = True
        timer.start()
