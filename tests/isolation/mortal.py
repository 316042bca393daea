"""A worker that jobs can kill: `mortal.py QUEUE OPTIONS_AS_JSON`. It notes each start in the file `starts`."""

import asyncio
import json
import os
import sys

from jobqueue import SyncQueue

STARTS = os.open("starts", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


async def handler(job):
    os.write(STARTS, f"{job.id}\n".encode())
    if job.data:
        await asyncio.sleep(job.data)
    if job.name == "exiter":
        asyncio.get_running_loop().call_soon(sys.exit, 9)
        await asyncio.sleep(100)
    if job.name == "killer":
        os._exit(9)


options = {"lease": 1, "master": False, "on_cancel": handler, **json.loads(sys.argv[2])}
SyncQueue(sys.argv[1]).process(handler, **options)
