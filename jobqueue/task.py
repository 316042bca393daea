"""Typed tasks: functions whose calls can be queued."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from jobqueue.model.document import Doc
from jobqueue.model.errors import InvalidConfig, InvalidJob
from jobqueue.model.job import Job, SyncJob
from jobqueue.model.options import merge, text, validate
from jobqueue.model.quoting import quote
from jobqueue.model.values import DATA_LIMIT, encode
from jobqueue.worker.config import checked
from jobqueue.worker.routes import Route

if TYPE_CHECKING:
    from jobqueue.queue import Queue

P = ParamSpec("P")
R = TypeVar("R")

_RUNNING_OPTIONS = ("executor", "concurrency", "should_retry", "on_cancel")


def _job_options(given: Doc) -> Doc:
    if "data" in given:
        raise InvalidJob("a task's data is its arguments, so data cannot be one of its options")
    return validate(given)


class TaskCall(Generic[P]):
    """A task with the options and the session for its next jobs."""

    def __init__(self, queue: "Queue", route: Route, options: Doc, session: Any = None) -> None:
        self._queue = queue
        self._route = route
        self._options = options
        self._session = session

    def options(self, *, session: Any = None, **options: Any) -> "TaskCall[P]":
        if "name" in options:
            raise InvalidJob("name selects the task, so options cannot change it")
        merged = merge(self._options, _job_options(options))
        return TaskCall(self._queue, self._route, merged, self._session if session is None else session)

    def job(self, /, *args: P.args, **kwargs: P.kwargs) -> Job:
        """An unsaved job for this call, for `add_jobs` or `depends_on`."""
        assert self._route.signature is not None
        data = encode(self._route.signature.pack(args, kwargs), "data", DATA_LIMIT)
        return self._queue._create({**self._options, "data": data})

    async def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job:
        return await self._queue.add_job(self.job(*args, **kwargs), self._session)

    @property
    def sync(self) -> "SyncTaskCall[P]":
        return SyncTaskCall(self)


class SyncTaskCall(Generic[P]):
    """A task for blocking code."""

    def __init__(self, call: TaskCall[P]) -> None:
        self._call = call

    def options(self, *, session: Any = None, **options: Any) -> "SyncTaskCall[P]":
        return self._call.options(session=session, **options).sync

    def job(self, /, *args: P.args, **kwargs: P.kwargs) -> Job:
        return self._call.job(*args, **kwargs)

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> SyncJob:
        return self._call._queue.sync.add_job(self.job(*args, **kwargs), self._call._session)

    @property
    def sync(self) -> "SyncTaskCall[P]":
        return self


class Task(TaskCall[P], Generic[P, R]):
    """A registered function. Calling it runs it here and now."""

    def __init__(self, queue: "Queue", name: str, function: Callable[P, R], route: Route) -> None:
        functools.update_wrapper(self, function, updated=())
        super().__init__(queue, route, {"name": name})
        self.name = name
        self.function = function

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Task {self.name!r}>"


class SyncTask(SyncTaskCall[P], Generic[P, R]):
    """A task of a `SyncQueue`, whose `enqueue` blocks."""

    def __init__(self, task: Task[P, R]) -> None:
        functools.update_wrapper(self, task.function, updated=())
        super().__init__(task)
        self.name = task.name
        self.function = task.function

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


class TaskDecorator:
    def __init__(self, queue: "Queue", options: Doc) -> None:
        self._queue = queue
        self._name = options.get("name")
        given = {name: value for name, value in options.items() if name in _RUNNING_OPTIONS and value is not None}
        self._running = {name: checked(name, value) for name, value in given.items()}
        self._options = _job_options({k: v for k, v in options.items() if k not in ("name", *_RUNNING_OPTIONS)})

    def __call__(self, function: Callable[P, R]) -> Task[P, R]:
        from jobqueue.model.signature import Signature  # Only programs with tasks pay for importing pydantic.

        if not callable(function):
            raise InvalidConfig(f"task decorates a function, not {quote(function)}; pass options by keyword")
        name = text(getattr(function, "__name__", None) if self._name is None else self._name, "a task's name")
        # A job may end before any worker has told the queue of this hook, so it says so itself.
        options = {**self._options, "hooked": True} if "on_cancel" in self._running else self._options
        tasks = self._queue._shared.registry.tasks
        if name in tasks:
            other = tasks[name].function
            raise InvalidConfig(f"there is already a task named {name!r}, in {other.__module__}; give one a name=")
        tasks[name] = Route(function, Signature(function), options=options, **self._running)
        return Task(self._queue, name, function, tasks[name])


class SyncTaskDecorator:
    def __init__(self, decorator: TaskDecorator) -> None:
        self._decorator = decorator

    def __call__(self, function: Callable[P, R]) -> SyncTask[P, R]:
        return SyncTask(self._decorator(function))
