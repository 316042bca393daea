"""Steps that the measurements of jobqueue share."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any

import psutil

from benchmarks.tally import Tally, expect
from jobqueue import Job, Queue

QUEUE = "benchmark"
CONCURRENCY = 100


def numbered(queue: Queue, jobs: int, **options: Any) -> Iterable[Job]:
    return (queue.create_job(data={"number": number}, **options) for number in range(jobs))


async def fill(queue: Queue, jobs: Iterable[Job], at_once: int = 2000) -> None:
    """Add in slices, so that a long backlog does not count towards the worker's memory."""
    remaining = iter(jobs)
    while some := list(islice(remaining, at_once)):
        await queue.add_jobs(some)


async def none_active(queue: Queue) -> bool:
    """Asked while the clock runs, so it must stay cheap on a queue of any size."""
    return await queue.count_jobs(status="active", at_most=1) == 0


def noop(tally: Tally) -> Callable:
    async def handler(job: Job) -> None:
        tally.record(job.data["number"])

    return handler


async def work_off(
    queue: Queue, jobs: int, make_handler: Callable[[Tally], Callable | None] = noop, **options: Any
) -> dict[str, float]:
    """Time a worker from its start until the outcomes of the jobs numbered below `jobs` are stored."""
    completed_before = await queue.count_jobs(status="completed")
    tally = Tally(jobs)
    async with queue.worker(make_handler(tally), **{"concurrency": CONCURRENCY} | options) as worker:

        async def stored() -> bool:
            worker.pause()  # A longer backlog would keep some job active.
            return await none_active(queue)

        figures = await tally.finish(stored)
    completed = await queue.count_jobs(status="completed") - completed_before
    expect("completed jobs", min(completed, jobs), jobs)
    return figures


def megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


@asynccontextmanager
async def memory_samples() -> AsyncIterator[list[float]]:
    samples = [megabytes()]

    async def sample() -> None:
        while True:
            await asyncio.sleep(0.1)
            samples.append(megabytes())

    sampler = asyncio.create_task(sample())
    try:
        yield samples
    finally:
        sampler.cancel()
        samples.append(megabytes())
