"""How an attempt can end: the exceptions that handlers raise, and the value that every ending becomes."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from jobqueue.model.calendar import to_instant
from jobqueue.model.document import Doc
from jobqueue.model.durations import to_seconds
from jobqueue.model.errors import InvalidJob, JobQueueError
from jobqueue.model.tracebacks import ERROR_LIMIT, message_of, shorten, traceback_of
from jobqueue.model.values import RESULT_LIMIT, clip, encode

if TYPE_CHECKING:
    from jobqueue.model.signature import Signature

Duration: TypeAlias = float | timedelta | str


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
        stored = encode(value, "result", RESULT_LIMIT) if signature is None else signature.encode_result(value)
    except Exception as error:
        return unstorable(error)
    return Outcome("completed", stored)


def of_exception(error: BaseException, signature: "Signature | None" = None) -> Outcome:
    """Never raises, whatever the exception's class does."""
    try:
        return _of_exception(_decisive(error), error, signature)
    except BaseException:
        return Outcome("failed", error=describe(error))


def _of_exception(error: BaseException, raised: BaseException, signature: "Signature | None") -> Outcome:
    if isinstance(error, Reschedule):
        return Outcome("rescheduled", delay=to_seconds(error.delay, "delay"), run_at=error.run_at)
    described = describe(error, raised)
    if isinstance(error, _Ending):
        return Outcome("cancelled" if isinstance(error, Cancel) else "terminated", error=described)
    if isinstance(error, Fail):
        returned = of_return(error.result, signature)
        delay = None if error.delay is None else to_seconds(error.delay, "delay")
        return returned if returned.error else Outcome("failed", returned.result, described, delay)
    return Outcome("failed", error=described)


def _decisive(error: BaseException) -> BaseException:
    """The exception in a group, as a `TaskGroup` raises, that sets the outcome. It may be the group itself."""
    leaves = list(_leaves(error))
    if len(leaves) == 1 and not isinstance(leaves[0], Exception):
        return leaves[0]
    failed = not all(isinstance(leaf, Cancel | Reschedule) for leaf in leaves)
    kinds = (Terminate, Fail) if failed else (Cancel, Reschedule)
    return next((leaf for kind in kinds for leaf in leaves if isinstance(leaf, kind)), error)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error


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
    return {"type": clip(kind, 512), "message": clip(message, ERROR_LIMIT), "traceback": shorten(trace)}


def describe(error: BaseException, raised: BaseException | None = None) -> Doc:
    """`raised` is the group that holds the error, whose traceback shows the others too."""
    message = message_of(error)
    return error_doc(type(error).__name__, message, traceback_of(error if raised is None else raised, message))
