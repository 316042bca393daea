"""Adds the load in batches, and repeats an add until it is acknowledged."""

import asyncio
import random
import time
from contextlib import suppress
from datetime import UTC, datetime

from pymongo import AsyncMongoClient, WriteConcern
from pymongo.errors import ConnectionFailure, OperationFailure

from jobqueue import QueueUnavailable
from tests.faults.run import load

SOAK_BACKLOG = 3000


class Abort(Exception):
    pass


async def produce(q, url, name, settings, journal, tally):
    """`tally` grows by a byte for each batch, so that a successor knows where to carry on."""
    tally.touch()
    chance = random.Random(f"{settings.seed} {name}")
    async with AsyncMongoClient(url) as client:
        number = 0
        while (done := tally.stat().st_size) < settings.batches:
            await asyncio.sleep(settings.began + done * settings.interval - time.time())
            while settings.soak and await q.count_jobs(status="waiting") > SOAK_BACKLOG:
                await asyncio.sleep(0.2)
            number += 1
            turns = [turn * settings.batches // settings.killers for turn in range(settings.killers)]
            killers = turns.count(done) if name.startswith("producer0") else 0
            specs = load.batch(chance, name, number, settings.batch_size, time.time(), killers)
            jobs = _jobs(q, specs, {"retention": 5} if settings.soak else {})
            transactional, aborted = number % 5 == 2, number % 20 == 7
            journal.write("offer", specs, aborted)
            if aborted:
                with suppress(Abort):
                    await _persist(_add_in_transaction, q, jobs, client, True)
                continue
            stored = await (
                _persist(_add_in_transaction, q, jobs, client, False) if transactional else _persist(q.add_jobs, jobs)
            )
            journal.write("ack", [job.id for job in stored])
            with tally.open("ab") as file:
                file.write(b".")


def _jobs(q, specs, extra):
    jobs = {}
    for label, spec in specs.items():
        # Stalls use up retries, so there are more than any run of faults can take.
        options = {"retry_max": 50, "retry_delay": 0.05, **extra, **spec}
        script = {name: options.pop(name) for name in load.SCRIPT if name in spec}
        if "depends_on" in spec:
            options["depends_on"] = [jobs[parent] for parent in spec["depends_on"]]
        if "run_at" in spec:
            options["run_at"] = datetime.fromtimestamp(spec["run_at"], UTC)
        jobs[label] = q.create_job(options, data={"label": label, **script})
    return list(jobs.values())


async def _persist(add, *arguments):
    while True:
        with suppress(QueueUnavailable):
            return await add(*arguments)
        await asyncio.sleep(0.1)


async def _add_in_transaction(q, jobs, client, abort):
    async def add(session):
        stored = await q.add_jobs(jobs, session=session)
        if abort:
            raise Abort
        return stored

    try:
        async with client.start_session() as session:
            return await session.with_transaction(add, write_concern=WriteConcern("majority"))
    except (ConnectionFailure, OperationFailure) as error:  # The driver gave up on the commit.
        raise QueueUnavailable(str(error)) from error
