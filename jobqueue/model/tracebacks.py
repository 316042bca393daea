"""An exception as the text that is stored with a job."""

import contextlib
import traceback
from collections.abc import Iterator
from functools import lru_cache
from traceback import TracebackException
from types import CodeType

from jobqueue.model.quoting import clip

ERROR_LIMIT = 4000
TRACEBACK_LIMIT = 16_000
_SHORTEST_MESSAGE = 100


def message_of(error: BaseException) -> str:
    try:
        return clip(str(error), ERROR_LIMIT)
    except BaseException:
        return "(its text could not be read)"


def traceback_of(error: BaseException, message: str) -> str:
    with contextlib.suppress(BaseException):  # Formatting reads attributes, which a class can make raise.
        chained = error.__cause__ is not None or error.__context__ is not None
        if chained or isinstance(error, BaseExceptionGroup) or "__notes__" in vars(error):
            return _format_chain(TracebackException.from_exception(error, compact=True))
    frames = tuple((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
    return f"{_format_stack(frames)}{type(error).__name__}: {message}\n"


def shorten(trace: str) -> str:
    """Cut the middle: the start holds the first cause, and the end names the line at fault."""
    if len(trace) > TRACEBACK_LIMIT:
        head = TRACEBACK_LIMIT // 3
        trace = f"{trace[:head]}\n…\n{trace[head + 3 - TRACEBACK_LIMIT :]}"
    return clip(trace, TRACEBACK_LIMIT)


def _format_chain(top: TracebackException) -> str:
    """Messages and notes give way, so that every frame and cause fits."""
    texts = [(link, "".join(link.format_exception_only()).removesuffix("\n")) for link in _links(top)]
    limit = ERROR_LIMIT
    while True:
        for link, text in texts:
            _replace_message(link, clip(text, limit))
        trace = "".join(top.format())
        limit //= 2
        if len(trace) <= TRACEBACK_LIMIT or limit < _SHORTEST_MESSAGE:
            return trace


def _replace_message(link: TracebackException, text: str) -> None:
    vars(link)["format_exception_only"] = lambda **_: [f"{text}\n"]


def _links(top: TracebackException) -> Iterator[TracebackException]:
    pending = [top]
    while pending:
        yield (link := pending.pop())
        pending += filter(None, (link.__cause__, link.__context__, *(link.exceptions or ())))


@lru_cache(maxsize=256)
def _format_stack(frames: tuple[tuple[CodeType, int], ...]) -> str:
    # Formatting costs several times a whole no-op job, and failures come in runs from one line.
    stack = [traceback.FrameSummary(code.co_filename, line, code.co_name) for code, line in frames]
    return "Traceback (most recent call last):\n" + "".join(traceback.format_list(stack))
