"""`freezing.py QUEUE SLOTS LEASE`: a worker that prints each job's data, and stops itself in its first job."""

import asyncio
import os
import signal
import sys

from jobqueue import Queue
from jobqueue.worker import leases

leases.QUICK = 60  # On a busy machine the first lease could be written down before its first job starts.
first = True


async def handler(job):
    global first
    print("ran", job.data)
    if first:
        first = False
        os.kill(os.getpid(), signal.SIGSTOP)
    return "frozen"


async def main(name, slots, lease):
    async with Queue(name) as q:
        await q.process(handler, concurrency=int(slots), lease=float(lease), master=False, until_idle=True)


asyncio.run(main(*sys.argv[1:]))
