"""Handlers at the top level of a module, where a child process can find them."""

import asyncio
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

from pymongo import AsyncMongoClient

from jobqueue import Cancel, Fail, Reschedule, current_job


class Unpicklable(Exception):
    def __init__(self):
        self.lock = threading.Lock()


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no words")


class NeedsTwo(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


ERRORS = {
    "Unpicklable": Unpicklable,
    "Unprintable": Unprintable,
    "NeedsTwo": lambda: NeedsTwo(1, 2),
    "SystemExit": SystemExit,
    "KeyError": lambda: KeyError("missing"),
    "fail": lambda: Fail("partly", result={"done": 1}, delay="1h"),
    "cancel": lambda: Cancel("not wanted"),
    "later": lambda: Reschedule(delay="1h"),
}


def act(job):
    """Does what the job's data names, and returns its process's id."""
    if job.data in ERRORS:
        raise ERRORS[job.data]()
    match job.data:
        case "report":
            job.update_progress(40)
            job.add_log("half way", {"n": 1})
            job.set("seen", current_job().id)
        case "unstorable":
            return threading.Lock()
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            sleeper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
            job.set("pids", [os.getpid(), sleeper.pid])
            sleeper.wait()
        case "wait for the file":
            job.set("pids", [os.getpid()])
            while not os.path.exists("go"):
                time.sleep(0.02)
        case "pool":
            with multiprocessing.get_context("fork").Pool(2) as pool:
                return pool.map(abs, [-1, -2])
    return os.getpid()


async def act_async(job):
    await job.set("pid", os.getpid())
    return os.getpid()


@contextmanager
def note_pid(job):
    job.set("around", os.getpid())
    yield


CLIENTS = []


async def use_shared_client(job):
    if not CLIENTS:
        CLIENTS.append(AsyncMongoClient(job.data))
    await CLIENTS[0].admin.command("ping")
    logging.getLogger("app.mail").debug("too fine")
    try:
        raise KeyError("missing")
    except KeyError:
        logging.getLogger("app.mail").info("sent %d", 1, exc_info=True, extra={"lock": threading.Lock(), "to": [1]})
    return os.getpid()


async def misbehave(job):
    async def leave():
        sys.exit(2)

    if job.data == "exit":
        await asyncio.gather(leave())
    elif job.data == "leave a thread":
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.to_thread(time.sleep, 100), 0.1)
    return os.getpid()
