"""The job name that an operator typed for a pause or a limit."""

from typing import TYPE_CHECKING

from jobqueue.model.errors import InvalidJob

if TYPE_CHECKING:
    from jobqueue import Queue


async def name_meant(queue: "Queue", typed: str | None, *, set_already: bool = False) -> str | None:
    """Trimmed, unless jobs or workers really have the spaces. None is the whole queue.

    With `set_already` a stored pause or limit counts too, so that one with spaces can be lifted.
    """
    if typed is None:
        return None
    if typed != typed.strip():
        stored = [*await queue.paused(), *(limit.name for limit in await queue.limits())] if set_already else []
        if typed in stored or await _in_use(queue, typed):
            return typed
    if not typed.strip():
        raise InvalidJob("the job name is empty; leave it out to mean the whole queue")
    return typed.strip()


async def unused_warning(queue: "Queue", name: str | None) -> str:
    """A pause or limit may be set ahead of a name's first job, but the name may also be a slip."""
    if name is None or await _in_use(queue, name):
        return ""
    return f"No job or worker has the name {name!r} so far. A name is matched exactly, never as a pattern."


async def _in_use(queue: "Queue", name: str) -> bool:
    if await queue.count_jobs(at_most=1, name=name):
        return True
    return any(name in (worker.names or ()) for worker in await queue.workers())
