"""How an attempt can end: the exceptions that handlers raise, and the value that every ending becomes."""

import contextlib
import time
import traceback
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from jobqueue.model.calendar import to_instant
from jobqueue.model.document import Doc
from jobqueue.model.durations import to_seconds
from jobqueue.model.errors import InvalidJob, JobQueueError
from jobqueue.model.values import RESULT_LIMIT, clip, encode

if TYPE_CHECKING:
    from jobqueue.model.signature import Signature

Duration: TypeAlias = float | timedelta | str

ERROR_LIMIT = 4000
TRACEBACK_LIMIT = 16_000


class Fail(JobQueueError):
    """Fail the attempt, optionally with a result or with a delay of its own."""

    result: Any = None  # For subclasses that skip this `__init__`.
    delay: float | None = None

    def __init__(self, message: str = "", result: Any = None, delay: Duration | None = None) -> None:
        super().__init__(message)
        self.result = result
        self.delay = None if delay is None else to_seconds(delay, "delay")


class Reschedule(JobQueueError):
    """Run the job again later, at no cost in retries."""

    delay: float = 0
    run_at: Any = None

    def __init__(self, delay: Duration | None = None, run_at: Any = None) -> None:
        super().__init__()
        if delay is not None and run_at is not None:
            raise InvalidJob("Reschedule takes delay or run_at, not both")
        if run_at is not None:
            to_instant(run_at, time.time())
        self.delay = to_seconds(delay or 0, "delay")
        self.run_at = run_at


class _Ending(JobQueueError):
    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)


class Cancel(_Ending):
    """Finish the job as `cancelled`."""


class Terminate(_Ending):
    """Finish the job as `terminated`, whatever retries it has left."""


@dataclass(frozen=True, slots=True)
class Outcome:
    kind: Literal["completed", "failed", "terminated", "cancelled", "rescheduled", "returned", "unstarted"]
    result: Any = None  # Already encoded.
    error: Doc | None = None
    delay: float | None = None
    run_at: Any = None


NO_RESULT = Outcome("completed")
RETURNED = Outcome("returned")  # Handed back by a worker that is stopping.
UNSTARTED = Outcome("unstarted")  # Handed back before its handler was called.


def of_return(value: Any, signature: "Signature | None" = None) -> Outcome:
    if value is None:
        return NO_RESULT
    try:
        return Outcome("completed", encode(value, "result", RESULT_LIMIT))
    except Exception as error:
        return unstorable(error)


def of_exception(error: BaseException) -> Outcome:
    """Never raises, whatever the exception's class does."""
    try:
        return _of_exception(error)
    except BaseException:
        return Outcome("failed", error=describe(error))


def _of_exception(error: BaseException) -> Outcome:
    if isinstance(error, Reschedule):
        return Outcome("rescheduled", delay=to_seconds(error.delay, "delay"), run_at=error.run_at)
    if isinstance(error, _Ending):
        return Outcome("cancelled" if isinstance(error, Cancel) else "terminated", error=describe(error))
    if isinstance(error, Fail):
        returned = of_return(error.result)
        delay = None if error.delay is None else to_seconds(error.delay, "delay")
        return returned if returned.error else Outcome("failed", returned.result, describe(error), delay)
    return Outcome("failed", error=describe(error))


def timed(outcome: Outcome, now: float) -> Outcome:
    """Resolve a `run_at` as written to an instant. One that names none from here fails the attempt."""
    if outcome.run_at is None:
        return outcome
    try:
        return Outcome("rescheduled", run_at=to_instant(outcome.run_at, now))
    except InvalidJob as error:
        return of_exception(error)


def unstorable(error: Exception) -> Outcome:
    return Outcome("terminated", error=error_doc("InvalidJob", f"the result cannot be stored: {error}"))


def error_doc(kind: str, message: str, trace: str = "") -> Doc:
    if len(trace) > TRACEBACK_LIMIT:
        trace = "…" + trace[1 - TRACEBACK_LIMIT :]  # The end names the line at fault.
    return {"type": clip(kind, 512), "message": clip(message, ERROR_LIMIT), "traceback": clip(trace, TRACEBACK_LIMIT)}


def describe(error: BaseException) -> Doc:
    kind = type(error).__name__
    try:
        message = clip(str(error), ERROR_LIMIT)
    except BaseException:
        message = "(its text could not be read)"
    with contextlib.suppress(BaseException):  # Formatting reads attributes, which a class can make raise.
        chained = error.__cause__ is not None or error.__context__ is not None
        if chained or isinstance(error, BaseExceptionGroup) or "__notes__" in vars(error):
            return error_doc(kind, message, "".join(traceback.format_exception(error)))
    frames = tuple((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
    return error_doc(kind, message, f"{_format_stack(frames)}{kind}: {message}\n")


@lru_cache(maxsize=256)
def _format_stack(frames: tuple[tuple[CodeType, int], ...]) -> str:
    # Formatting costs several times a whole no-op job, and failures come in runs from one line.
    stack = [traceback.FrameSummary(code.co_filename, line, code.co_name) for code, line in frames]
    return "Traceback (most recent call last):\n" + "".join(traceback.format_list(stack))
