"""A worker's settings, checked."""

import concurrent.futures
import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict

from jobqueue.model.annotations import read_signature
from jobqueue.model.durations import to_seconds
from jobqueue.model.errors import InvalidConfig, InvalidJob
from jobqueue.model.options import Check, flag, positive, suggest, texts, whole
from jobqueue.model.outcomes import Duration
from jobqueue.model.quoting import quote

Executor: TypeAlias = Literal["thread", "process"] | concurrent.futures.Executor | None
Handler: TypeAlias = Callable[[Any], Any]
ShouldRetry: TypeAlias = Callable[[Any, BaseException], Any]

MOST_SLOTS = 100_000


class WorkerOptions(TypedDict, total=False):
    """The keyword arguments of `Queue.process` and `Queue.worker`."""

    concurrency: int
    until_idle: bool
    grace: Duration
    lease: Duration
    master: bool
    master_interval: Duration
    poll_interval: Duration
    executor: Executor
    names: Iterable[str] | None
    reset_delays: bool
    should_retry: ShouldRetry | None
    on_cancel: Handler | None


@dataclass(slots=True)
class Config:
    handler: Handler | None = None
    concurrency: int = 1
    until_idle: bool = False
    grace: float = 20
    lease: float = 15
    master: bool = True
    master_interval: float = 5
    poll_interval: float = 5
    executor: Executor = None
    names: frozenset[str] | None = None
    reset_delays: bool = False
    should_retry: ShouldRetry | None = None
    on_cancel: Handler | None = None


def _function(value: Any, name: str) -> Any:
    if value is not None and not callable(value):
        raise InvalidJob(f"{name} must be a function, not {quote(value)}")
    return value


def taking(*parameters: str) -> Check:
    """A function of the wrong shape would fail every job in the backlog, so it is refused at the start."""

    def check(value: Any, name: str) -> Any:
        if _function(value, name) is not None:
            try:
                with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
                    read_signature(value, follow_wrapped=False).bind(*parameters)
            except TypeError as error:
                raise InvalidJob(f"{name} is called as {name}({', '.join(parameters)}): {error}") from None
        return value

    return check


def _executor(value: Any, name: str) -> Any:
    if value in (None, "thread", "process"):
        return value  # Before the pools' modules are loaded, which they cannot be once the main thread has ended.
    if isinstance(value, concurrent.futures.ProcessPoolExecutor):
        raise InvalidJob(f'{name} must run in this process; for child processes, pass executor="process"')
    if not isinstance(value, concurrent.futures.Executor):
        raise InvalidJob(f'{name} must be "thread", "process" or a concurrent.futures.Executor, not {quote(value)}')
    return value


def _names(value: Any, name: str) -> frozenset[str] | None:
    if value is None:
        return None
    listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value
    if not (names := texts(listed, name, MOST_SLOTS)):
        raise InvalidJob(f"{name} is empty, so the worker would take nothing")
    return frozenset(names)


_CHECKS: dict[str, Check] = {
    **dict.fromkeys(("handler", "on_cancel"), taking("job")),
    "should_retry": taking("job", "error"),
    **dict.fromkeys(("until_idle", "master", "reset_delays"), flag),
    **dict.fromkeys(("lease", "master_interval", "poll_interval"), positive),
    "concurrency": lambda value, name: whole(value, name, 1, MOST_SLOTS),
    "grace": to_seconds,
    "executor": _executor,
    "names": _names,
}


def checked(name: str, value: Any, check: Check | None = None) -> Any:
    if check is None and name not in _CHECKS:
        raise InvalidConfig(f"unknown worker option {quote(name)}{suggest(name, _CHECKS)}")
    try:
        return (check or _CHECKS[name])(value, name)
    except InvalidJob as error:
        raise InvalidConfig(str(error)) from None


def configure(handler: Handler | None, options: WorkerOptions) -> Config:
    return Config(**{name: checked(name, value) for name, value in {"handler": handler, **options}.items()})
