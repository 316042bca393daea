import sys
from http.client import HTTPConnection

import pytest

from jobqueue.local.ports import free_port
from tests.faults.helpers import with_options

APP = """
import asyncio, os
from jobqueue import Queue, SyncQueue

queue = Queue({name!r})
blocking = SyncQueue({name!r})

def pid(job):
    print("chatter")
    return os.getpid()

async def loop(job):
    if job.data == "fail":
        raise ValueError
    return type(asyncio.get_running_loop()).__module__
"""


@pytest.fixture(autouse=True)
def app(tmp_path, queue_name):
    (tmp_path / "app.py").write_text(APP.format(name=queue_name))


@pytest.mark.core
def test_url_applies_to_a_queue_that_names_none(run, sq, add, url):
    job = add()
    words = ("app:blocking", "--handler", "app:pid", "--until-idle", "--url", url, "--json")
    assert run("worker", *words, env={"JOBQUEUE_URL": None}).json["outcomes"] == {"completed": 1}
    assert sq.get_job(job).status == "completed"


@pytest.mark.parametrize("command", [["jobqueue"], [sys.executable, "-m", "jobqueue"]], ids=["script", "module"])
def test_the_process_executor_finds_the_module(spawn, sq, add, command):
    job = add()
    process = spawn(*command, "worker", "app:queue", "--handler", "app:pid", "--executor", "process", "--until-idle")
    process.finish()
    assert sq.get_job(job).result not in (None, process.pid)


def test_a_worker_serves_health_logs_plainly_and_stops_on_sigterm(spawn, cli, sq, add):
    port = free_port()
    process = spawn("jobqueue", "worker", "app:queue", "--handler", "app:loop", "--health-port", port, "-c", "3")
    sq.wait_job(add(name="\x1b[2J\nforged", data="fail", retry_max=0), 30)
    assert sq.wait_job(add(), 30).result == "uvloop"
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/health")
    assert connection.getresponse().status == 200
    connection.close()
    assert f":{process.pid}" in cli("workers").out
    process.terminate()
    assert "\\x1b[2J\n    forged" in process.finish()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("missing:queue", "No module named 'missing'"),
        ("app:missing", "has no 'missing'"),
        ("app:pid", "not a Queue"),
        ("broken:queue", "broken.py, line 2"),
    ],
)
def test_a_target_that_cannot_be_loaded_is_named(run, tmp_path, target, message):
    (tmp_path / "broken.py").write_text("\n1 / 0\n")
    assert message in run("worker", target, code=1).err


def test_review_runs_once_or_until_sigterm(spawn, cli, sq, add):
    add()
    assert cli("review", "--once", "--json").json["stalled"] == 0
    process = spawn("jobqueue", "review", "-q", sq.name)
    process.wait_for("reviewing the queue")
    process.terminate()
    assert "0 stalled" in process.finish()


STUCK = """
import asyncio, atexit, threading
from concurrent.futures import ThreadPoolExecutor

atexit.register(print, "atexit ran", end="")

async def handler(job):
    ThreadPoolExecutor().submit(threading.Event().wait)
    asyncio.get_running_loop().run_in_executor(None, threading.Event().wait)
"""


def test_stuck_threads_do_not_hold_up_the_exit(spawn, tmp_path, add):
    (tmp_path / "stuck.py").write_text(STUCK)
    add()
    words = ("app:queue", "--handler", "stuck:handler", "--until-idle", "--json")
    output = spawn("jobqueue", "worker", *words, env={"PYTHONUNBUFFERED": None}).finish(30)
    assert '"completed": 1' in output
    assert output.count("atexit ran") == 1


def test_a_worker_that_fails_beside_a_stuck_thread_keeps_its_exit_code(spawn, tmp_path, proxy):
    (tmp_path / "stuck.py").write_text(STUCK + "threading.Thread(target=threading.Event().wait).start()")
    proxy.cut()
    url = with_options(proxy.url, timeoutMS=200)
    output = spawn("jobqueue", "worker", "--handler", "stuck:handler", "--url", url).finish(30, code=1)
    assert "cannot reach MongoDB" in output
    assert "atexit ran" in output
