"""A child's log records go to the worker, whose handlers, filters and format then apply."""

import contextlib
import logging
import logging.handlers
import os
import pickle
import threading
from multiprocessing.connection import Connection
from typing import Any, TypeAlias

SetUp: TypeAlias = tuple[dict[str, int], set[str]]

_PLAIN = (str, int, float, bool, type(None))


def _loggers() -> list[logging.Logger]:
    known = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(each for each in known if isinstance(each, logging.Logger))]


def set_up() -> SetUp:
    """The worker's levels by logger, and the loggers that have handlers there."""
    levels = {each.name: each.level for each in _loggers() if each.level or each is logging.root}
    return levels, {each.name for each in _loggers() if each.handlers}


class Sender(logging.handlers.QueueHandler):
    def __init__(self, pipe: Connection, workers: SetUp) -> None:
        super().__init__(None)  # type: ignore[arg-type]
        self._pipe = pipe
        self._levels, self._handled = workers
        self._pid = os.getpid()
        self.take_over()

    def take_over(self) -> None:
        """Call this again after importing the application, whose set-up would write each record a second time."""
        for logger in _loggers():
            if logger is logging.root or logger.name in self._handled:
                logger.handlers, logger.propagate = [], True
        for name, level in self._levels.items():
            logging.getLogger(name).setLevel(level)
        logging.root.addHandler(self)

    def prepare(self, record: logging.LogRecord) -> Any:
        trace = record.exc_info and logging.Formatter().formatException(record.exc_info)
        fields = {**vars(record), "msg": record.getMessage(), "args": None, "exc_info": None}
        return {name: _portable(value) for name, value in (fields | {"exc_text": trace or record.exc_text}).items()}

    def enqueue(self, record: Any) -> None:
        if os.getpid() != self._pid:  # A process that the handler forks would interleave its bytes with these.
            logging.StreamHandler().handle(logging.makeLogRecord(record))
            return
        with contextlib.suppress(OSError):
            self._pipe.send(record)


def _portable(value: Any) -> Any:
    try:
        return value if isinstance(value, _PLAIN) else pickle.loads(pickle.dumps(value))
    except Exception:
        return repr(value)


def receive(pipe: Connection) -> threading.Thread:
    def run() -> None:
        with pipe, contextlib.suppress(EOFError, OSError):
            while pipe.poll(None):  # Unlike a read, this lets gevent switch.
                message = pipe.recv_bytes()
                with contextlib.suppress(Exception):  # One record that cannot be read or written ends no other.
                    record = logging.makeLogRecord(pickle.loads(message))
                    if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                        logger.handle(record)

    thread = threading.Thread(target=run, name="jobqueue-child-logs", daemon=True)
    thread.start()
    return thread
