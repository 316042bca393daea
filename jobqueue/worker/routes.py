"""Which code runs for a job's name, and where."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from jobqueue.model.document import Doc
from jobqueue.model.errors import InvalidConfig
from jobqueue.model.hooks import ANY_NAME
from jobqueue.model.job import Job
from jobqueue.runtime.clock import monotonic
from jobqueue.worker.config import Config, Executor, Handler, ShouldRetry

if TYPE_CHECKING:
    from jobqueue.model.signature import Signature


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


@dataclass(slots=True)
class Route:
    function: Callable[..., Any]
    signature: "Signature | None" = None  # A task's. A handler takes the job itself.
    executor: Executor = None
    concurrency: int | None = None
    should_retry: ShouldRetry | None = None
    on_cancel: Handler | None = None
    options: Doc = field(default_factory=dict)
    hook_declared: float = field(default_factory=monotonic)
    is_async: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_async = is_async(self.function)

    @property
    def needs_thread(self) -> bool:
        return not self.is_async and self.executor != "process"

    def call(self, job: Job) -> Any:
        if self.signature is None:
            return self.function(job)
        args, kwargs = self.signature.unpack(job.data)
        return self.function(*args, **kwargs)


class Around:
    """A factory of context managers, given to `Queue.around`."""

    def __init__(self, factory: Callable[[Any], Any]) -> None:
        self.factory = factory
        self.known_async: bool | None = None  # None where only what it returns can tell.
        source = inspect.unwrap(factory)
        if inspect.isclass(source):
            self.known_async = hasattr(source, "__aenter__")
        elif source is not factory and (inspect.isasyncgenfunction(source) or inspect.isgeneratorfunction(source)):
            self.known_async = inspect.isasyncgenfunction(source)
        elif not callable(factory) or inspect.isasyncgenfunction(source) or inspect.isgeneratorfunction(source):
            raise InvalidConfig("around takes a function that returns a context manager, such as a @contextmanager")


@dataclass(slots=True)
class Registry:
    """What an application has declared on a queue."""

    tasks: dict[str, Route] = field(default_factory=dict)
    arounds: list[Around] = field(default_factory=list)


class Routes:
    """The registry as one worker sees it, with the worker's settings filled in."""

    def __init__(self, registry: Registry, config: Config) -> None:
        if config.handler is None:
            if not registry.tasks:
                raise InvalidConfig("there is nothing to run: pass a handler, or register a task with @queue.task")
            if unknown := sorted((config.names or frozenset()) - registry.tasks.keys()):
                raise InvalidConfig(f"names lists {unknown[0]!r}, which has no task, and there is no handler")
        self.arounds = registry.arounds
        self._tasks = registry.tasks
        self._config = config
        self._created = monotonic()
        self._filled: dict[str, Route] = {}
        self._fallback = None if config.handler is None else self._fill(Route(config.handler))

    def get(self, name: str | None) -> Route | None:
        names = self._config.names
        if names is not None and name not in names:
            return None
        if name is None or name not in self._tasks:
            return self._fallback
        if name not in self._filled:
            self._filled[name] = self._fill(self._tasks[name])
        return self._filled[name]

    def names(self) -> list[str] | None:
        """The names that the worker takes, or None for all."""
        if self._config.names is not None:
            return sorted(self._config.names)
        return None if self._fallback else sorted(self._tasks)

    def all(self) -> list[Route]:
        return [route for route in (self._fallback, *map(self.get, list(self._tasks))) if route]

    def has_hook(self, lane: str) -> bool:
        route = self.get(lane or None)
        return route is not None and route.on_cancel is not None

    def hooks(self) -> dict[str, float]:
        """When each `on_cancel` of this worker was declared, by the name that it is for, or `ANY_NAME`."""
        names = self.names()
        routes = {name: self.get(name or None) for name in ([ANY_NAME, *self._tasks] if names is None else names)}
        return {name: route.hook_declared for name, route in routes.items() if route and route.on_cancel}

    def _fill(self, route: Route) -> Route:
        config = self._config
        return replace(
            route,
            executor=route.executor or config.executor,
            should_retry=route.should_retry or config.should_retry,
            on_cancel=route.on_cancel or config.on_cancel,
            hook_declared=route.hook_declared if route.on_cancel else self._created,
        )
