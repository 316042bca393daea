"""Runs the load: each handler follows its job's script, and records its start and end."""

import asyncio
import os
import time
from contextlib import contextmanager

from jobqueue import current_job
from jobqueue.model.document import is_range_claim
from jobqueue.worker import ranger
from tests.faults.run.load import KILLED_BY_A_JOB

GRACE = 1
SMALL_RUN = 100


class Scripted(Exception):
    """The failure that a job's script asks for."""


async def work(q, settings, journal):
    @contextmanager
    def recorded(job):
        run = job.id, job.process_count
        journal.write("start", *run, job.date_started.timestamp())
        if is_range_claim(job._doc):
            journal.write("leased")
        ending = "stopped"
        try:
            yield
            ending = "ok"
        except Scripted:
            ending = "failed"
            raise
        finally:
            journal.write("end", *run, ending)

    def overstay(job, seconds):
        with recorded(job):
            time.sleep(0 if job.retry_count else seconds)
            return job.process_count

    async def handler(job):
        script = job.data
        if "overstays" in script:
            return await asyncio.to_thread(overstay, job, script["overstays"])
        with recorded(job):
            if "lingers" in script:
                # After a stall it is still running when its frozen first worker wakes up and tries to write.
                stalled = job.process_count == 2 and any(entry.type != "returned" for entry in job.log)
                await asyncio.sleep(10 if stalled else script["sleep"])
                if script["sleep"] < 1:
                    await job.set("attempt", job.process_count)
            elif "sleep" in script:
                await asyncio.sleep(script["sleep"])
            if "kills" in script:
                journal.write("kill")
                os._exit(KILLED_BY_A_JOB)
            if job.retry_count < script.get("fails", 0):
                raise Scripted
            return job.process_count

    @q.task
    def threaded(label: str, sleep: float, overstays: float = 0) -> int:
        if overstays:
            return overstay(current_job(), overstays)
        with recorded(job := current_job()):
            time.sleep(sleep)
            return job.process_count

    if settings.batch_size < SMALL_RUN:
        # Its workers keep up, so whether a flood ever builds up to a range would be left to chance.
        ranger._LARGE_CLAIM = ranger._SHORTEST_RANGE = 1

    # Large claims keep a large run cheap, and no worker takes a whole batch.
    await q.process(handler, concurrency=max(30, settings.batch_size // 2), lease=settings.lease, grace=GRACE)
