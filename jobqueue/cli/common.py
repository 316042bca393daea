"""The options of every command, and the queue that they lead to."""

import os
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

import jobqueue
from jobqueue.cli.errors import Failure, Usage
from jobqueue.cli.text import shorten

T = TypeVar("T")

_SET_URL = "pass --url or set JOBQUEUE_URL"

AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]
Url = Annotated[
    str | None, Option("--url", metavar="URL", help="MongoDB's URL. Else JOBQUEUE_URL, else the local server.")
]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]
DryRun = Annotated[bool, Option("--dry-run", help="Count the jobs and change nothing.")]


@dataclass
class Common:
    queue: Annotated[str | None, Option("--queue", "-q", metavar="NAME", help="The queue. Else 'default'.")] = None
    url: Url = None
    json: AsJson = False

    @property
    def queue_name(self) -> str:
        return "default" if self.queue is None else self.queue

    def open(self) -> "jobqueue.SyncQueue":
        """The queue as an application would get it: using it may start the local server."""
        return jobqueue.SyncQueue(self.queue_name, self.url)

    def look(self) -> "jobqueue.SyncQueue":
        """The queue, on a server that is running already."""
        return jobqueue.SyncQueue(self.queue_name, self.url if names_a_server(self.url) else _local_url())

    @contextmanager
    def existing(self) -> Iterator["jobqueue.SyncQueue"]:
        with self.look() as queue:
            if problem := absence(queue):
                raise Failure(problem)
            yield queue


@dataclass
class JobName:
    """A job name, as an argument or spelled as the filter is."""

    argument: Annotated[str | None, Argument(metavar="NAME", help="A job name.")] = None
    name: Annotated[str | None, Option("--name", hidden=True)] = None

    @property
    def value(self) -> str | None:
        if self.argument is not None and self.name is not None:
            raise Usage("give NAME or --name, not both")
        return self.name if self.argument is None else self.argument


def wait(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on `queue.aio`, over the connections that the blocking queue has."""
    from jobqueue.runtime.background import blocking_calls

    return blocking_calls.block(work)


def names_a_server(url: str | None) -> bool:
    """An empty URL counts, so that the queue refuses it instead of turning to the local server."""
    return url is not None or "JOBQUEUE_URL" in os.environ


def absence(queue: "jobqueue.SyncQueue") -> str | None:
    """What to say if the queue does not exist."""
    names = queue.queues()
    if queue.name in names:
        return None
    others = f"the queues here are: {shorten(', '.join(names), 1000)}" if names else "this database has none yet"
    return f"there is no queue {queue.name!r}; {others}"


def _local_url() -> str:
    from jobqueue import local

    try:
        url = local.running_url()
    except jobqueue.LocalServerError as error:
        raise Failure(f"no database was given: {_SET_URL}. {error}") from None
    if url is None:
        raise Failure(f"the local server is not running: {_SET_URL}, or run `jobqueue server start`")
    return url
