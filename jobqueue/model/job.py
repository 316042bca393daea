"""The job as users see it: a snapshot of its document, and in a handler the means to report on it."""

from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from jobqueue.model.calendar import to_datetime
from jobqueue.model.document import COMPLETED, DEFAULTS, PRIORITIES, UNSUCCESSFUL, Doc, Status, shown_status
from jobqueue.model.errors import JobFailed, JobQueueError
from jobqueue.model.records import JobError, LogEntry
from jobqueue.model.settings import blocked_by
from jobqueue.model.values import decode, encode_key, to_json

T = TypeVar("T")

_PRIORITY_NAMES = {number: name for name, number in PRIORITIES.items()}


class Link:
    """A job's way back to its queue. An attempt's link can also write."""

    __slots__ = ()

    @property
    def stop_reason(self) -> Exception | None:
        """Why the handler was told to stop, if it was."""
        return None

    async def report(self, kind: str, *values: Any) -> None:
        raise JobQueueError("progress, log, state and touch are for the job's own handler")

    async def parents(self, doc: Doc) -> list[Doc]:
        raise NotImplementedError

    def block(self, call: Coroutine[Any, Any, T]) -> T:
        raise NotImplementedError


class _Field(Generic[T]):
    """A read-only attribute over one field of the document."""

    def __init__(self, convert: Callable[[Any], Any] | None = None, field: str = "", default: Any = None) -> None:
        self.convert = convert
        self.field = field
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.field = self.field or name
        self.default = DEFAULTS.get(self.field, self.default)

    def __get__(self, job: "Job", owner: type | None = None) -> T:
        if job is None:
            return self
        value: T = job._doc.get(self.field, self.default)
        return value if value is None or self.convert is None else self.convert(value)


def _log(entries: list[Doc]) -> list[LogEntry]:
    return [LogEntry(to_datetime(e["date"]), e["type"], e["message"], decode(e.get("data"))) for e in entries]


def _error(error: Doc) -> JobError:
    return JobError(error.get("type", ""), error.get("message", ""), error.get("traceback", ""))


class Job:
    """One job. It does not change by itself: `get_job` and `wait_job` give a newer view."""

    __slots__ = ("_blocked_by", "_data", "_doc", "_link", "_options", "_stored_as")

    _blocked_by: str | None  # Set where the queue's settings and workers were read too.
    _stored_as: str  # Set once it is added.

    id = _Field[str](str, "_id")
    name = _Field[str | None]()
    priority = _Field[str | int](lambda number: _PRIORITY_NAMES.get(number, number))
    timeout = _Field[float | None]()
    retry_max = _Field[int]()
    retry_delay = _Field[float]()
    backoff = _Field[str]()
    retry_delay_max = _Field[float | None]()
    delay = _Field[float | None]()
    run_at = _Field[datetime | None](to_datetime, "due")
    tags = _Field[list[str]](list, default=())
    retention = _Field[float]()
    group = _Field[str | None]()
    unique = _Field[str | None]()
    unique_for = _Field[float | None]()
    single_instance = _Field[str | None]()
    debounce = _Field[str | None]()
    debounce_max = _Field[float | None]()
    repeat = _Field[bool | int]()
    repeat_delay = _Field[float]()
    requires = _Field[dict[str, float | None]](dict, default=())
    persistent = _Field[bool]()
    depends_on = _Field[list[str]](list, "parents", ())
    on_parent_failure = _Field[str]()

    retry_count = _Field[int](default=0)
    process_count = _Field[int](default=0)
    repeat_count = _Field[int](default=0)
    result = _Field[Any](decode)
    error = _Field[JobError | None](_error)
    log = _Field[list[LogEntry]](_log, default=())
    state = _Field[dict[str, Any]](decode, default={})
    worker_id = _Field[str | None](lambda token: token.partition(":")[0], "token")
    date_created = _Field[datetime | None](to_datetime, "created")
    date_enable = _Field[datetime | None](to_datetime, "due")
    date_started = _Field[datetime | None](to_datetime, "started")
    date_failed = _Field[datetime | None](to_datetime, "failed")
    date_finished = _Field[datetime | None](to_datetime, "finished")
    scheduled_for = _Field[datetime | None](to_datetime)

    def __init__(self, doc: Doc, link: Link, options: Doc | None = None) -> None:
        self._doc = doc
        self._data: Any = ...  # Decoded when it is first read.
        self._link = link
        self._options = options  # What it was created from, so that it can be added (again).

    @property
    def data(self) -> Any:
        if self._data is ...:
            self._data = decode(self._doc.get("data"))
        return self._data

    @property
    def status(self) -> Status:
        return Status(shown_status(self._doc))

    @property
    def progress(self) -> float:
        return 100 if shown_status(self._doc) == COMPLETED else self._doc.get("progress", 0)

    @property
    def blocked_by(self) -> str | None:
        """In words, why a waiting job is not running."""
        return getattr(self, "_blocked_by", None) or blocked_by(self._doc, None, None)

    @property
    def cancelled(self) -> bool:
        """In a handler: whether it should stop, after a timeout, cancel, shutdown or lost lease."""
        return self._link.stop_reason is not None or shown_status(self._doc) == Status.CANCELLED

    def raise_for_status(self) -> None:
        if self.status in UNSUCCESSFUL:
            raise JobFailed(f"job {self.id} was {self.status}: {self.error}")

    def get(self, key: str, default: Any = None) -> Any:
        """A value of the job's state, which survives retries, crashes and repeats."""
        state = self._doc.get("state", {})
        return decode(state[stored]) if (stored := encode_key(key)) in state else default

    async def set(self, key: str, value: Any) -> None:
        await self._link.report("state", key, value)

    async def update_progress(self, percent: float) -> None:
        await self._link.report("progress", percent)

    async def add_log(self, message: str, data: Any = None) -> None:
        await self._link.report("log", message, data)

    async def touch(self) -> None:
        """Restart the attempt's timeout."""
        await self._link.report("touch")

    async def parents(self) -> list[Self]:
        """The jobs named in `depends_on`, in that order, with their results."""
        return [type(self)(doc, _ReadOnly(self._link)) for doc in await self._link.parents(self._doc)]

    def to_dict(self) -> dict[str, Any]:
        """Every field under its attribute's name, as JSON types."""
        shown = {name: getattr(self, name) for name in ("id", "name", "status", "data", "progress", *_FIELDS)}
        shown["status"] = self.status.value
        shown["blocked_by"] = self.blocked_by
        shown["error"] = (error := self.error) and {name: getattr(error, name) for name in error.__slots__}
        shown["log"] = [{name: getattr(entry, name) for name in entry.__slots__} for entry in self.log]
        return {name: to_json(value) for name, value in shown.items()}

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.status}" + (f" {self.name!r}>" if self.name else ">")


_FIELDS = [name for name, value in vars(Job).items() if isinstance(value, _Field)]


class SyncJob(Job):
    """A job whose methods block, as `def` handlers and `SyncQueue` give it."""

    __slots__ = ()

    def set(self, key: str, value: Any) -> None:  # type: ignore[override]
        return self._link.block(super().set(key, value))

    def update_progress(self, percent: float) -> None:  # type: ignore[override]
        return self._link.block(super().update_progress(percent))

    def add_log(self, message: str, data: Any = None) -> None:  # type: ignore[override]
        return self._link.block(super().add_log(message, data))

    def touch(self) -> None:  # type: ignore[override]
        return self._link.block(super().touch())

    def parents(self) -> list[Self]:  # type: ignore[override]
        return self._link.block(super().parents())


class _ReadOnly(Link):
    """The link of a parent, which must not report on the attempt that asked for it."""

    __slots__ = ("_link",)

    def __init__(self, link: Link) -> None:
        self._link = link

    async def parents(self, doc: Doc) -> list[Doc]:
        return await self._link.parents(doc)

    def block(self, call: Coroutine[Any, Any, T]) -> T:
        return self._link.block(call)


running_job: ContextVar[Job | None] = ContextVar("running_job", default=None)


def current_job() -> Any:
    """The running job inside a handler: a `Job`, or a `SyncJob` in a `def` handler. Elsewhere, None."""
    return running_job.get()


def job_id(job: Job | str) -> str:
    """The id that a job is stored under: another job's, if its key was taken when it was added."""
    return job if isinstance(job, str) else getattr(job, "_stored_as", None) or job._doc["_id"]
