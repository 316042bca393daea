"""`worker` and `review`."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

from typer import Argument, Option

import jobqueue
from jobqueue.cli import logs
from jobqueue.cli.common import Common
from jobqueue.cli.errors import Failure, Usage
from jobqueue.cli.groups import given
from jobqueue.cli.loading import load, load_queue
from jobqueue.cli.output import print_json, report

log = logging.getLogger("jobqueue")

_FUNCTIONS = ("handler", "should_retry", "on_cancel")


def _option(help: str, *names: str, metavar: str | None = None, **more: Any) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="Worker options", **more)


@dataclass
class Settings:
    """The arguments of `Queue.process`. What is left out keeps its default there."""

    handler: Annotated[str | None, _option("Gets every job that has no task.", metavar="MODULE:NAME")] = None
    concurrency: Annotated[int | None, _option("Jobs at once (1).", "--concurrency", "-c", metavar="N")] = None
    names: Annotated[
        list[str] | None, _option("Take only this name; repeat it for more.", "--name", "--names", metavar="TEXT")
    ] = None
    executor: Annotated[Literal["thread", "process"] | None, _option("Where handlers run.")] = None
    until_idle: Annotated[bool, _option("Stop once nothing is due.", "--until-idle")] = False
    reset_delays: Annotated[bool, _option("Make delayed jobs due at the start.", "--reset-delays")] = False
    grace: Annotated[str | None, _option("The wait for running jobs on stopping (20s).", metavar="TIME")] = None
    lease: Annotated[str | None, _option("The silence after which a job is stalled (15s).", metavar="TIME")] = None
    master: Annotated[bool, _option("Stand for election as the reviewer.")] = True
    master_interval: Annotated[str | None, _option("Between reviews (5s).", metavar="TIME")] = None
    poll_interval: Annotated[str | None, _option("Between looks for missed jobs (5s).", metavar="TIME")] = None
    should_retry: Annotated[str | None, _option("Decides on each retry.", metavar="MODULE:NAME")] = None
    on_cancel: Annotated[str | None, _option("Runs for terminated and cancelled jobs.", metavar="MODULE:NAME")] = None


@dataclass
class Health:
    health_port: Annotated[int | None, Option(metavar="PORT", min=0, max=65535, help="Serve /health and /metrics.")] = (
        None
    )
    health_host: Annotated[str, Option(metavar="HOST", help="The address to serve them on.")] = "127.0.0.1"


def worker(
    common: Common,
    settings: Settings,
    health: Health,
    target: Annotated[str | None, Argument(metavar="MODULE:QUEUE", help="A Queue or SyncQueue.")] = None,
    provide: Annotated[list[str] | None, _option("A condition that this worker has.", metavar="CONDITION")] = None,
    log_level: logs.LogLevel = None,
) -> None:
    """Run jobs until SIGTERM or Ctrl-C. A second signal skips the grace.

    Modules are found in the current folder. --log-level debug logs every attempt.

    Examples:
      jobqueue worker app:queue --concurrency 20
      jobqueue worker app:queue --executor process --health-port 8080
      jobqueue worker -q emails --handler app:send --until-idle
    """
    from jobqueue.runtime.exiting import prompt_exit

    if target is None and settings.handler is None:
        raise Usage("name the queue as module:queue, or give --handler")
    if common.url is not None:
        jobqueue.Queue(url=common.url)  # Refuses a bad one under its own name.
        os.environ["JOBQUEUE_URL"] = common.url  # For a queue that names none, here and in child processes.
    with ExitStack() as ending:
        with _stdout_to_stderr() if common.json else nullcontext():
            with logs.left_to_application(log_level):
                queue = jobqueue.Queue(common.queue_name) if target is None else load_queue(target)
                arguments = {
                    name: load(value) if name in _FUNCTIONS else value for name, value in given(settings).items()
                }
            if common.queue not in (None, queue.name):
                raise Usage(f"{target} is the queue {queue.name!r}, not {common.queue!r}")
            for condition in provide or ():
                queue.provide(condition)
            runner = queue.worker(**arguments)
            outcomes: Counter[str] = Counter()
            if common.json:
                runner.observe(lambda attempt: outcomes.update([attempt.outcome]))
            if log.isEnabledFor(logging.DEBUG):
                runner.observe(_log_attempt)
            ending.enter_context(prompt_exit())
            _run_loop(_run(queue, runner, health, common.url))
        if common.json:
            print_json({"id": runner.id, "outcomes": outcomes})


def review(
    common: Common,
    once: Annotated[bool, Option("--once", help="Make one pass and print its counts.")] = False,
    interval: Annotated[str, Option(metavar="TIME", help="Between passes.")] = "5s",
    lease: Annotated[str, Option(metavar="TIME", help="The workers' lease, waited out after an outage.")] = "15s",
    log_level: logs.LogLevel = None,
) -> None:
    """Run the reviewer alone: rescue stalled jobs and remove expired ones.

    Examples:
      jobqueue review -q emails
      jobqueue review -q emails --once
    """
    logs.configure(log_level)
    totals: Counter[str] = Counter()
    if once:
        with common.existing() as queue:
            totals.update(queue.review())
    else:

        def on_pass(event: "jobqueue.Event") -> None:
            if not totals:
                log.info("reviewing the queue %r", common.queue_name)
            if any(event.data.values()):
                log.info("reviewed: %s", _listed(event.data))
            totals.update(event.data)

        with common.open() as queue:
            queue.on("reviewed", on_pass)
            queue.run_reviewer(interval=interval, lease=lease)
    report(common.json, totals, f"Reviewed the queue {queue.name!r}: {_listed(totals) or 'no pass was made'}.")


async def _run(queue: "jobqueue.Queue", runner: "jobqueue.Worker", health: Health, url: str | None) -> None:
    async with queue, AsyncExitStack() as stack:
        if url is not None:
            await _check_url_applies(queue, url)
        if health.health_port is not None:
            from jobqueue.telemetry.server import serve_health

            await stack.enter_async_context(serve_health(runner, queue, health.health_host, health.health_port))
        await runner.run()


async def _check_url_applies(queue: "jobqueue.Queue", url: str) -> None:
    """A worker must not run one database's jobs when it was pointed at another."""
    own, given = await queue.server_info(), urlsplit(url)
    if own.hosts != given.netloc.rpartition("@")[2] or unquote(given.path[1:]) not in ("", own.database):
        raise Failure(f"the queue names its own MongoDB, at {own.hosts}/{own.database}, so --url cannot apply to it")


def _run_loop(work: Coroutine[Any, Any, None]) -> None:
    import asyncio

    from jobqueue.runtime import event_loops, greenlets

    if sys.platform == "win32" or greenlets.is_patched():  # uvloop would never let another greenlet run.
        loop = event_loops.new_event_loop()
    else:
        import uvloop

        loop = uvloop.new_event_loop()
    try:
        loop.run_until_complete(work)
    finally:
        event_loops.cancel_tasks(loop)
        loop.run_until_complete(asyncio.wait([loop.create_task(loop.shutdown_asyncgens())], timeout=1))
        loop.close()  # `asyncio.run` would wait for the threads of its executor.


def _log_attempt(attempt: "jobqueue.AttemptRecord") -> None:
    log.debug("job %s (%s) %s after %.3f s", attempt.job_id, attempt.name, attempt.outcome, attempt.ran)


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keeps what handlers print out of the JSON. By descriptor, so that it holds for child processes too."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
