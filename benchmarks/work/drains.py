"""One worker empties a filled queue, for each kind of job and handler."""

import asyncio
import random
import time

from benchmarks.tally import Tally, expect, until
from benchmarks.work.common import QUEUE, fill, memory_samples, none_active, noop, numbered, work_off
from benchmarks.work.counters import server_counters
from jobqueue import Job, Queue


async def plain(url: str, jobs: int, concurrency: int) -> dict[str, float]:
    async with Queue(QUEUE, url) as queue:
        await fill(queue, numbered(queue, jobs))
        async with server_counters(url) as counted, memory_samples() as memory:
            figures = await work_off(queue, jobs, concurrency=concurrency)
    return figures | {
        "MB": max(memory),
        "updates a job": counted["updated"] / jobs,
        "operations per 100 jobs": counted["operations"] / jobs * 100,
    }


async def trickled_in(url: str, jobs: int) -> dict[str, float]:
    """Too few jobs are added at a time for ranges, so each is claimed by an update of its own."""
    async with Queue(QUEUE, url) as queue:
        await fill(queue, numbered(queue, jobs), at_once=50)
        return await work_off(queue, jobs)


async def limited(url: str, jobs: int) -> dict[str, float]:
    async with Queue(QUEUE, url) as queue:
        await queue.set_limit(concurrency=1000)
        await fill(queue, numbered(queue, jobs))
        return await work_off(queue, jobs)


async def distinct_results(url: str, jobs: int) -> dict[str, float]:
    def make_handler(tally: Tally):
        async def handler(job: Job) -> dict:
            tally.record(job.data["number"])
            return {"double": job.data["number"] * 2}

        return handler

    async with Queue(QUEUE, url) as queue:
        payloads = ({"number": number, "text": random.randbytes(512).hex()} for number in range(jobs))
        await fill(queue, (queue.create_job(data=payload) for payload in payloads))
        return await work_off(queue, jobs, make_handler)


async def sleeping(url: str, jobs: int, concurrency: int) -> dict[str, float]:
    naps = [milliseconds / 1000 for milliseconds in random.Random(0).choices(range(10, 101), k=jobs)]

    def make_handler(tally: Tally):
        async def handler(job: Job) -> None:
            await asyncio.sleep(naps[job.data["number"]])
            tally.record(job.data["number"])

        return handler

    async with Queue(QUEUE, url) as queue:
        await fill(queue, numbered(queue, jobs))
        figures = await work_off(queue, jobs, make_handler, concurrency=concurrency)
    # The naps asked for, not those taken: a lagging event loop must not count as being busy.
    return figures | {"% busy": 100 * sum(naps) / (concurrency * figures["s"])}


async def typed_tasks(url: str, jobs: int) -> dict[str, float]:
    async with Queue(QUEUE, url) as queue:
        tallies: list[Tally] = []

        @queue.task()
        async def send(number: int, to: str) -> None:
            tallies[0].record(number)

        await fill(queue, (send.job(number, "a@example.com") for number in range(jobs)))
        return await work_off(queue, jobs, tallies.append)


async def keyed(url: str, jobs: int, option: str, keys: int | None = None) -> dict[str, float]:
    """Jobs take turns at `keys` values of the option, or each have their own."""
    async with Queue(QUEUE, url) as queue:
        options = ({"data": {"number": n}, option: f"key-{n % (keys or jobs)}"} for n in range(jobs))
        await fill(queue, map(queue.create_job, options))
        return await work_off(queue, jobs)


async def in_threads(url: str, jobs: int) -> dict[str, float]:
    async with Queue(QUEUE, url) as queue:
        await fill(queue, numbered(queue, jobs))
        return await work_off(queue, jobs, lambda tally: lambda job: tally.record(job.data["number"]))


def nothing(job: Job) -> None:
    pass


async def in_processes(url: str, jobs: int, concurrency: int) -> dict[str, float]:
    """Children cannot reach a tally, so the stored jobs are the evidence. Spawning them is off the clock."""
    async with (
        Queue(QUEUE, url) as queue,
        queue.worker(nothing, concurrency=concurrency, executor="process") as worker,
    ):
        warm_up = await queue.add_jobs(list(numbered(queue, 10 * concurrency)))
        for job in warm_up:
            await queue.wait_job(job)
        worker.pause()
        await fill(queue, numbered(queue, jobs - 1))
        last = await queue.add_job(queue.create_job())
        started = time.monotonic()
        worker.resume()
        await queue.wait_job(last)
        await until(lambda: none_active(queue))
        seconds = time.monotonic() - started
        expect("completed jobs", await queue.count_jobs(status="completed") - len(warm_up), jobs)
    return {"jobs/s": jobs / seconds}


async def falling_due(url: str, jobs: int) -> dict[str, float]:
    """The worker starts once every delay has passed, and so finds them all due at once."""
    delay = 1
    async with Queue(QUEUE, url) as queue:
        await fill(queue, numbered(queue, jobs, delay=delay))
        await asyncio.sleep(delay)
        return await work_off(queue, jobs)


async def failing_once(url: str, jobs: int) -> dict[str, float]:
    def make_handler(tally: Tally):
        succeed = noop(tally)

        async def handler(job: Job) -> None:
            if job.data["number"] % 2 and job.retry_count == 0:
                raise RuntimeError("first attempt")
            await succeed(job)

        return handler

    async with Queue(QUEUE, url) as queue:
        await fill(queue, numbered(queue, jobs))
        figures = await work_off(queue, jobs, make_handler)
    return {"attempts/s": (jobs + jobs // 2) / figures["s"]}
