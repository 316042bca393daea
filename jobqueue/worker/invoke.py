"""Calling a handler outside the worker's loop, in a thread or a child."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any

from jobqueue.model.errors import JobTimeout
from jobqueue.model.job import Job, Link, running_job
from jobqueue.worker.routes import Route


def invoke(
    route: Route,
    arounds: Sequence[Callable[[Any], Any]],
    job: Job,
    finish: Callable[[Coroutine[Any, Any, Any]], Any],
    loop: asyncio.AbstractEventLoop | None = None,
) -> Any:
    """`finish` runs a coroutine to its end. A plain function may return one, as most decorators of async ones do."""
    running_job.set(job)
    if not arounds and loop is not None:
        return route.call(job)  # The attempt awaits a coroutine itself, and the thread is free meanwhile.
    with contextlib.ExitStack() as stack:
        for factory in arounds:
            manager = factory(job)
            stack.enter_context(_on_loop(manager, loop) if loop and hasattr(manager, "__aenter__") else manager)
        with raising_timeout(job._link):
            value = route.call(job)
            return finish(value) if inspect.iscoroutine(value) else value
    return None  # One of them swallowed an exception.


@contextlib.contextmanager
def raising_timeout(link: Link) -> Iterator[None]:
    """However a handler that has timed out ends, what stands around it sees `JobTimeout`."""
    try:
        yield
    except BaseException as error:
        if isinstance(timeout := link.stop_reason, JobTimeout) and not follows_from(error, timeout):
            raise timeout  # noqa: B904 (its context shows where the handler was)
        raise
    if isinstance(timeout := link.stop_reason, JobTimeout):
        raise timeout


def follows_from(error: BaseException | None, cause: BaseException) -> bool:
    for _ in range(100):  # A chain can be made to loop.
        if error is None or error is cause:
            break
        error = error.__context__
    return error is cause


@contextlib.contextmanager
def _on_loop(manager: Any, loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Hold an async context manager open on the loop, for a plain function that turned out to return one."""
    entered: concurrent.futures.Future[Any] = concurrent.futures.Future()
    leaving: concurrent.futures.Future[BaseException | None] = concurrent.futures.Future()

    async def hold() -> BaseException | None:
        try:
            async with manager:
                entered.set_result(contextvars.copy_context())
                if (error := await asyncio.wrap_future(leaving)) is not None:
                    raise error
        except BaseException as raised:
            return raised  # Raising SystemExit in a task would end the loop.
        return None

    held = asyncio.run_coroutine_threadsafe(hold(), loop)
    concurrent.futures.wait([entered, held], return_when=concurrent.futures.FIRST_COMPLETED)
    if entered.done():
        for variable, value in entered.result().items():
            variable.set(value)
        try:
            yield
        except BaseException as error:
            leaving.set_result(error)
        else:
            leaving.set_result(None)
    if (raised := held.result()) is not None:
        raise raised
