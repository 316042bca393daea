"""What a `Queue` and its blocking twin have in common."""

import asyncio
import sys
import weakref
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

from jobqueue.model.document import Doc
from jobqueue.model.errors import InvalidConfig
from jobqueue.model.job import current_job
from jobqueue.model.options import check_combination, merge, validate
from jobqueue.model.values import decode
from jobqueue.runtime.fork import reset_after_fork
from jobqueue.store.backend import Backend
from jobqueue.store.clients import check_client, check_url
from jobqueue.store.hub import Hub
from jobqueue.worker.conditions import Conditions
from jobqueue.worker.routes import Registry
from jobqueue.worker.worker import Stoppable

# Every `Queue` object for one queue in this process has the same conditions.
_conditions: "weakref.WeakKeyDictionary[Hub, Conditions]" = weakref.WeakKeyDictionary()


def _local_url() -> str:
    from jobqueue.local import implicit_url

    return implicit_url()


def backend_for(name: str, url: str | None, client: Any, database: str | None) -> Backend:
    if url is not None and client is not None:
        raise InvalidConfig("pass url or client, not both")
    if client is None:
        return Backend(name, None if url is None else check_url(url), database, _local_url)
    mock = sys.modules.get("mongomock_motor")
    if mock is not None and isinstance(client, mock.AsyncMongoMockClient):
        from jobqueue.testing.mock import adapt

        client = adapt(client)
    else:
        check_client(client)
    return Backend(name, client, database, _local_url)


@dataclass(eq=False)
class Shared:
    backend: Backend  # `jobqueue.testing.use_queue` swaps this.
    job_options: Doc
    registry: Registry = field(default_factory=Registry)
    conditions: Conditions = field(init=False)
    workers: set[Stoppable] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.conditions = _conditions.setdefault(self.backend.hub, Conditions())
        reset_after_fork(self, Shared._forget_workers)

    def _forget_workers(self) -> None:
        self.workers.clear()
        self.conditions.watchers.clear()

    def has_task(self, name: str | None) -> bool:
        return name in self.registry.tasks

    def check_arguments(self, options: Doc) -> None:
        """Refuse data that the task of this name could never be called with."""
        if (task := self.registry.tasks.get(options.get("name") or "")) and task.signature:
            task.signature.unpack(decode(options.get("data")))

    def options_for(self, own: Doc) -> Doc:
        """Lay a call's validated options over its task's and the queue's."""
        task = self.registry.tasks.get(own.get("name") or self.job_options.get("name") or "")
        options = merge(merge(self.job_options, task.options) if task else self.job_options, own)
        check_combination(options)
        return options


def validate_both(options: Mapping[str, Any] | None, keywords: Doc) -> Doc:
    if options is None:
        return validate(keywords)
    return merge(validate(options), validate(keywords)) if keywords else validate(options)


class Stopping:
    """Workers that have been told to stop. Await this to wait for them, or ignore it."""

    def __init__(self, workers: list[Stoppable]) -> None:
        self._workers = workers

    def __await__(self) -> Generator[Any, None, None]:
        if current_job() is None:  # A handler would be waiting for itself.
            yield from asyncio.gather(*(each.wait() for each in self._workers), return_exceptions=True).__await__()
