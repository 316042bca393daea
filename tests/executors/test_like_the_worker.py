"""A child of `executor="process"` behaves like the worker."""

import logging

import psutil

from tests.executors import handlers
from tests.worker.helpers import add


async def test_its_jobs_share_one_loop_and_log_through_the_worker(q, url, caplog):
    caplog.set_level(logging.INFO, "app")
    jobs = [await add(q, data=url, retry_max=0) for _ in range(3)]
    await q.process(handlers.use_shared_client, executor="process", until_idle=True)
    done = [await q.get_job(job) for job in jobs]
    assert ({job.status for job in done}, len({job.result for job in done})) == ({"completed"}, 1)
    records = [record for record in caplog.records if record.name == "app.mail"]
    assert [(each.getMessage(), each.to, each.process) for each in records] == [("sent 1", [1], done[0].result)] * 3
    assert "KeyError: 'missing'" in caplog.text


async def test_an_exit_fails_the_job_and_a_thread_left_behind_ends_the_child(q):
    jobs = [await add(q, data=data, retry_max=0) for data in (None, "exit", "leave a thread", None)]
    await q.process(handlers.misbehave, executor="process", until_idle=True)
    first, exited, left, last = [await q.get_job(job) for job in jobs]
    assert exited.error.type == "SystemExit"
    assert first.result == left.result != last.result
    assert not psutil.pid_exists(left.result)
