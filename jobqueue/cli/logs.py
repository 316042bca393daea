"""Log lines on stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from typer import Option

from jobqueue.cli.text import plain_lines, without_urls

LogLevel = Annotated[Literal["debug", "info", "warning", "error"] | None, Option(help="The least level to log (info).")]

_LAYOUT = "%(asctime)s %(levelname)-7s %(name)s: %(message)s"


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Further lines are indented, so that no job's text can pass for a record of its own.
        return "\n    ".join(plain_lines(without_urls(super().format(record))))


class _AlwaysEnabled(logging.Logger):
    """`dictConfig` and `fileConfig` disable every logger that they do not name, which would hide failed jobs."""

    @property
    def disabled(self) -> bool:
        return False

    @disabled.setter
    def disabled(self, value: bool) -> None:
        pass


def configure(level: str | None, layout: str = _LAYOUT) -> None:
    logging.basicConfig(level=(level or "info").upper(), handlers=[_stderr(layout)], force=True)
    _quieten_driver()


@contextmanager
def left_to_application(level: str | None) -> Iterator[None]:
    """Import the application within this, as if logging were untouched. What it leaves unhandled goes to stderr."""
    root, own = logging.getLogger(), logging.getLogger("jobqueue")
    logging.basicConfig(level=logging.WARNING, handlers=[], force=True)
    own.__class__ = _AlwaysEnabled
    yield
    untouched = not root.handlers and root.level == logging.WARNING
    if level is not None:
        own.setLevel(level.upper())
    if untouched:
        root.setLevel((level or "info").upper())
    fallback = _stderr(_LAYOUT)
    fallback.addFilter(lambda record: not _is_handled(record, besides=fallback))
    root.addHandler(fallback)
    _quieten_driver()


def _stderr(layout: str) -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter(layout, "%Y-%m-%d %H:%M:%S"))
    return handler


def _is_handled(record: logging.LogRecord, besides: logging.Handler) -> bool:
    logger: logging.Logger | None = logging.getLogger(record.name)
    while logger is not None:
        others = (each for each in logger.handlers if each is not besides and not isinstance(each, logging.NullHandler))
        if any(each.level <= record.levelno for each in others):
            return True
        logger = logger.parent
    return False


def _quieten_driver() -> None:
    if (driver := logging.getLogger("pymongo")).level == logging.NOTSET:
        driver.setLevel(logging.WARNING)  # Its debug records hold jobs' data.
