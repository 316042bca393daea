"""gevent, with Django, which refuses a query wherever it sees a running event loop."""

import textwrap

import pytest

OPENING = """
from gevent import monkey
monkey.patch_all()

import os, django, gevent, pymongo
from django.conf import settings
from django.db import connection
from jobqueue import SyncQueue

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
django.setup()
queue = SyncQueue(NAME)

@queue.task
def query(number: int) -> int:
    with connection.cursor() as cursor:
        return cursor.execute("select %s", [number]).fetchone()[0]
"""


def test_requests_add_jobs_and_query_and_a_worker_runs_beside_them(script, sq):
    source = """
        def request(number):
            job = query.enqueue(number)
            assert query(number) == number
            return job

        jobs = gevent.joinall([gevent.spawn(request, number) for number in range(20)], raise_error=True)
        with pymongo.MongoClient(os.environ["JOBQUEUE_URL"]) as client, client.start_session() as session:
            session.with_transaction(lambda _: query.options(session=session).enqueue(20))
        queue.process(until_idle=True, concurrency=4)
        with queue.worker():
            queue.wait_job(request(21), timeout=20)
    """
    assert script(OPENING + textwrap.dedent(source)) == ""
    assert sorted(job.result for job in sq.iter_jobs()) == list(range(22))


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_the_worker_command_runs_an_application_that_patches(application, spawn, sq, executor):
    application(OPENING)
    job = sq.add_job(sq.create_job(name="query", data={"number": 7}))
    spawn("jobqueue", "worker", "app:queue", "--until-idle", "--executor", executor).finish(30)
    assert sq.get_job(job).result == 7


def test_a_handler_that_does_not_yield_keeps_its_job(application, spawn, sq):
    application(OPENING + "queue.task(name='block')(lambda: monkey.get_original('time', 'sleep')(5))")
    job = sq.add_job(sq.create_job(name="block"))
    with sq.worker(print, names=["none"], master_interval=0.2):
        output = spawn("jobqueue", "worker", "app:queue", "--until-idle", "--lease", "1", "--no-master").finish(40)
    assert "Traceback" not in output
    assert (sq.get_job(job).status, sq.get_job(job).process_count) == ("completed", 1)


def test_tls_works_when_gevent_patches_after_the_import(script, new_server):
    source = """
        from jobqueue import SyncQueue
        queue = SyncQueue(NAME)
        from gevent import monkey; monkey.patch_all()
        print(queue.add_job(queue.create_job()).status)
    """
    assert script(source, env={"JOBQUEUE_URL": new_server("secure").url}).endswith("waiting\n")
