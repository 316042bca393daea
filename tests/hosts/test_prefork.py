"""Servers that import the application, which uses its queue, and then fork."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

import pytest

from jobqueue import reachable
from jobqueue.local.ports import free_port
from tests.support.waiting import until_sync

APP = """
import json, os, threading, time
from jobqueue import SyncQueue

started, start = [], threading.Thread.start
threading.Thread.start = lambda thread: (started.append(thread), start(thread))
queue = SyncQueue(NAME)
heard = threading.Event()
queue.on("added", lambda event: (time.sleep(0.02), heard.set()))
queue.schedule("nightly", "@daily")
queue.add_jobs([queue.create_job(name="early") for _ in range(3)])
assert len(list(queue.iter_jobs(name="early"))) == 3
queue.add_job(queue.create_job(name="own", persistent=False))
threading.Thread.start = start
threads = [each.name for each in started if each.is_alive() or each.name != "jobqueue-events"]

def application(environ, start_response):
    heard.clear()
    job = queue.add_job(queue.create_job(name="request"))
    start_response("200 OK", [])
    answer = {"id": job.id, "pid": os.getpid(), "own": queue.count_jobs(name="own"), "heard": heard.wait(10)}
    return [json.dumps({**answer, "threads": threads}).encode()]
"""
GUNICORN = "gunicorn --preload --workers 2 --no-control-socket --bind {address} app"
UWSGI = "uwsgi --processes 2 --enable-threads --need-app --http-socket {address} --module app"
GEVENT = "from gevent import monkey; monkey.patch_all()"


@pytest.fixture
def serve(application, spawn, sq):
    def serve(command, prelude=""):
        application(prelude + APP)
        port = free_port()
        server = spawn(*command.format(address=f"127.0.0.1:{port}").split())
        until_sync(reachable("127.0.0.1", port), 30)
        answers = []

        def get(_):
            with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}", timeout=20) as response:
                return json.load(response)

        def both_have_answered():
            answers.extend(pool.map(get, range(4)))
            return len({answer["pid"] for answer in answers}) == 2

        with ThreadPoolExecutor(4) as pool:
            until_sync(both_have_answered, 30)
        assert {job.id for job in sq.iter_jobs(name="request")} == {answer["id"] for answer in answers}
        assert sq.count_jobs(name="request") == len(answers)
        assert all(answer["heard"] for answer in answers)
        assert "Traceback" not in server.output
        assert "Task was destroyed" not in server.output
        return answers

    return serve


@pytest.mark.parametrize(
    ("options", "prelude"),
    [
        ("", ""),
        (" --worker-class gevent", GEVENT),
        (" --worker-class gevent", ""),
    ],
    ids=["sync", "gevent", "gevent patched after the fork"],
)
def test_gunicorn(serve, options, prelude):
    assert {answer["own"] for answer in serve(GUNICORN + options, prelude)} == {0}


@pytest.mark.slow
@pytest.mark.parametrize("options", [" --master", " --master --threads 2", " --master --py-call-osafterfork"])
def test_uwsgi(serve, options):
    for answer in serve(UWSGI + options):
        # A thread in the master could hold the GIL as uWSGI forks, and that child would never run.
        assert (answer["own"], answer["threads"]) == (0, [])


def test_a_fork_that_runs_none_of_pythons_hooks(script, sq):
    script("""
        import ctypes, os, signal
        from jobqueue import SyncQueue

        queue = SyncQueue(NAME)
        queue.add_job(queue.create_job())
        if (child := ctypes.PyDLL(None).fork()) == 0:
            signal.alarm(20)
            queue.add_job(queue.create_job())
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)
    assert sq.count_jobs() == 2
