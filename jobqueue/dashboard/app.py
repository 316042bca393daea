"""The ASGI application: its routes, and the page for each kind of error."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from jobqueue import InvalidConfig, JobQueueError, Queue, SyncQueue
from jobqueue.dashboard import actions, pages, settings
from jobqueue.dashboard.board import Board
from jobqueue.dashboard.guard import Authorize, Guard
from jobqueue.dashboard.options import names
from jobqueue.dashboard.rendering import error_page, load_templates

_QUEUE = "/queues/{queue:path}"


def create_app(
    queue: Queue | SyncQueue,
    *,
    token: str | None = None,
    authorize: Authorize | None = None,
    read_only: bool = False,
    allowed_hosts: Iterable[str] = (),
    queues: Iterable[str] | None = None,
) -> Starlette:
    """The dashboard of every queue in `queue`'s database, or of those named in `queues`. Mount it anywhere.

    A request gets in with `token`, or when `authorize(request)` (plain or async) returns true. It must be
    addressed to loopback or to one of `allowed_hosts`, such as `ops.example.com` or `*.example.com`.
    """
    if not isinstance(queue, Queue | SyncQueue):
        raise InvalidConfig(f"the dashboard takes a Queue or a SyncQueue, not {type(queue).__name__}")
    if token is None and authorize is None:
        raise InvalidConfig("the dashboard needs a token or an authorize(request) callback")
    if token is not None and not (isinstance(token, str) and token.isascii() and token.isprintable() and token.strip()):
        raise InvalidConfig("the dashboard's token must be printable ASCII text that is not empty")
    if authorize is not None and not callable(authorize):
        raise InvalidConfig("authorize must be a function that takes the request")
    hosts = names(allowed_hosts, "allowed_hosts")
    board = Board(queue, None if queues is None else names(queues, "queues"))

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await board.close()

    app = Starlette(
        routes=[
            Route("/", pages.overview),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
            Route(f"{_QUEUE}/jobs/{{id}}", pages.job),
            Route(f"{_QUEUE}/jobs", pages.jobs),
            Route(f"{_QUEUE}/workers", pages.workers),
            Route(f"{_QUEUE}/confirm", actions.confirm),
            Route(f"{_QUEUE}/apply", actions.apply, methods=["POST"]),
            Route(f"{_QUEUE}/pause", settings.pause, methods=["POST"]),
            Route(f"{_QUEUE}/resume", settings.resume, methods=["POST"]),
            Route(f"{_QUEUE}/limit", settings.limit, methods=["POST"]),
            Route(_QUEUE, pages.queue),
        ],
        middleware=[Middleware(Guard, token=token, authorize=authorize, read_only=read_only, hosts=hosts)],
        exception_handlers={HTTPException: error_page, JobQueueError: error_page},
        lifespan=lifespan,
    )
    app.state.board = board
    app.state.read_only = read_only
    load_templates()
    return app
