"""Every way that a handler can end."""

import asyncio
import functools
import threading
from datetime import UTC, datetime, timedelta

import pytest

from jobqueue import Cancel, Fail, JobFailed, Reschedule, Terminate, current_job
from tests.worker.helpers import add, broken, nothing, reaches, run


@pytest.fixture(params=["async", "thread"])
def as_handler(request):
    """Turns a plain function into a handler of each kind."""

    def on_loop(function):
        async def handler(job):
            return function(job)

        return handler

    return on_loop if request.param == "async" else lambda function: function


def raising(error):
    def handler(job):
        raise error

    return handler


@pytest.mark.core
async def test_returning_completes_the_job(q, as_handler):
    job = await run(q, as_handler(lambda job: {"sent": job.data["to"]}), data={"to": "a@example.com"})
    assert (job.status, job.result, job.error) == ("completed", {"sent": "a@example.com"}, None)
    assert (job.progress, job.process_count, job.retry_count, job.blocked_by) == (100, 1, 0, None)
    assert job.date_created <= job.date_enable <= job.date_finished
    assert job.date_started <= job.date_finished
    job.raise_for_status()


async def test_an_exception_is_kept_with_its_traceback(q):
    job = await run(q, broken, retry_max=0)
    assert (job.status, job.error.type, job.error.message) == ("terminated", "ValueError", "broken")
    assert 'raise ValueError("broken")' in job.error.traceback
    with pytest.raises(JobFailed, match="ValueError: broken"):
        job.raise_for_status()


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")


class Unpicklable(Exception):
    def __init__(self):
        self.lock = threading.Lock()


class ApiError(Exception):
    """Shows the fields of a reply as attributes, as some API clients' errors do."""

    def __getattr__(self, name):
        return {"code": 500}[name]


class Declined(Fail):
    def __init__(self):
        self.code = 402


@pytest.mark.parametrize(
    "kind",
    [SystemExit, KeyboardInterrupt, asyncio.CancelledError, Unprintable, Unpicklable, ApiError, Declined],
)
async def test_any_exception_fails_only_its_job(q, as_handler, kind):
    def handler(job):
        if job.data == "bad":
            raise kind

    bad, good = await add(q, data="bad", backoff="fixed"), await add(q)
    async with q.worker(as_handler(handler), grace=0):
        assert (await reaches(q, bad, "failed", 10)).error.type == kind.__name__
        await reaches(q, good, "completed")


async def test_a_long_or_malformed_error_is_stored_cut(q):
    job = await run(q, raising(ValueError("\0\ud800" + "x" * 20_000_000)), retry_max=0)
    assert job.error.type == "ValueError"
    assert 1000 < len(job.error.message) < len(job.error.traceback) < 100_000


async def test_fail_carries_a_result_and_its_own_delay(q, as_handler):
    job = await run(q, as_handler(raising(Fail("busy", result={"code": 429}, delay="1h"))))
    assert (job.status, job.retry_count, job.result, job.error.message) == ("failed", 1, {"code": 429}, "busy")
    assert (job.date_enable - job.date_failed).total_seconds() == pytest.approx(3600, abs=0.01)


async def test_reschedule_costs_no_retry(q):
    later = datetime(2100, 1, 1, tzinfo=UTC)

    async def handler(job):
        raise Reschedule(delay=0) if job.process_count < 3 else Reschedule(run_at=later)

    job = await run(q, handler, retry_max=0)
    assert (job.status, job.process_count, job.retry_count, job.date_enable) == ("waiting", 3, 0, later)


async def test_reschedule_by_a_delay(q):
    job = await run(q, raising(Reschedule(delay="2h")))
    assert timedelta(hours=2) <= job.date_enable - job.date_started < timedelta(hours=2, minutes=1)


@pytest.mark.parametrize(("ending", "status"), [(Cancel, "cancelled"), (Terminate, "terminated")])
async def test_cancel_and_terminate_finish_a_job_that_has_retries_left(q, ending, status):
    job = await run(q, raising(ending("no such user")), retry_delay=0)
    assert (job.status, job.process_count, job.error.message) == (status, 1, "no such user")
    with pytest.raises(JobFailed, match="no such user"):
        job.raise_for_status()


@pytest.mark.parametrize(
    ("result", "reason"), [({"a": [object()]}, "object"), (b"x" * (4 * 2**20 + 1), "4 MiB")], ids=["type", "size"]
)
async def test_a_result_that_cannot_be_stored_terminates_the_job_at_once(q, result, reason):
    job = await run(q, lambda job: result, retry_delay=0)
    assert (job.status, job.process_count) == ("terminated", 1)
    assert reason in job.error.message


async def test_results_that_compare_equal_stay_apart_in_one_batch(q):
    results = [1, 1.0, True, 0, False, "", [], None]
    jobs = await q.add_jobs([q.create_job(data=each) for each in results])

    async def handler(job):
        return job.data

    await q.process(handler, concurrency=20, until_idle=True)
    assert [repr((await q.get_job(job.id)).result) for job in jobs] == [repr(each) for each in results]


async def test_only_def_handlers_leave_the_loop(q):
    class Sender:
        async def __call__(self, job, unused=None):
            return threading.get_ident()

    for handler in (Sender(), functools.partial(Sender().__call__, unused=1), lambda job: Sender()(job)):
        assert (await run(q, handler)).result == threading.get_ident()
    assert (await run(q, lambda job: threading.get_ident())).result != threading.get_ident()


async def test_current_job_is_the_running_job(q, as_handler):
    job = await run(q, as_handler(lambda job: current_job().id))
    assert job.result == job.id
    assert current_job() is None


async def test_logs_name_the_job_and_never_its_data(q, caplog):
    def handler(job):
        raise ValueError(job.data)

    with caplog.at_level("DEBUG", "jobqueue"):
        job = await run(q, handler, name="charge", data="card-4242", retry_max=0)
        await run(q, nothing, data="card-4242")
    assert f"{job.id} (charge)" in caplog.text
    assert "card-4242" not in caplog.text


async def test_results_that_are_stored_together_each_keep_their_own_value_and_type(q):
    results = [1, 1.0, True, "$status", "$$REMOVE", {"$literal": 1}, {}, [], [[0]], "x" * 20_000, None, 0, ""] * 3
    jobs = await q.add_jobs([q.create_job(data=number) for number in range(len(results))])

    async def handler(job):
        return results[job.data]

    await q.process(handler, concurrency=len(jobs), until_idle=True)
    assert [repr((await q.get_job(job)).result) for job in jobs] == list(map(repr, results))


async def test_terminate_within_task_groups_ends_the_job_at_once(q):
    async def step(depth):
        if not depth:
            raise Terminate("no such user")
        async with asyncio.TaskGroup() as group:
            group.create_task(step(depth - 1))

    job = await run(q, lambda job: step(2), retry_delay=0)
    assert (job.status, job.process_count) == ("terminated", 1)
    assert (job.error.type, job.error.message) == ("Terminate", "no such user")


@pytest.mark.parametrize(
    ("errors", "status", "kind"),
    [
        ([Cancel(), Reschedule("1h")], "cancelled", "Cancel"),
        ([Reschedule("1h")], "waiting", None),
        ([Reschedule("1h"), Fail("busy"), ValueError()], "failed", "Fail"),
        ([ValueError(), Fail(), Terminate()], "terminated", "Terminate"),
        ([Reschedule("1h"), ValueError()], "failed", "ExceptionGroup"),
        ([Cancel(), ValueError()], "failed", "ExceptionGroup"),
        ([SystemExit(2)], "failed", "SystemExit"),
    ],
)
async def test_the_gravest_exception_in_a_group_decides(q, errors, status, kind):
    job = await run(q, raising(BaseExceptionGroup("outer", [BaseExceptionGroup("inner", errors)])), backoff="fixed")
    assert (job.status, job.error and job.error.type) == (status, kind)
    assert not job.error or all(type(error).__name__ in job.error.traceback for error in errors)


@pytest.mark.parametrize("links", [1, 12])
async def test_long_messages_are_cut_while_frames_and_causes_stay(q, links):
    def fail(link):
        try:
            if link:
                fail(link - 1)
        except RuntimeError as cause:
            cause.add_note("a note\n" * 5000)
            raise RuntimeError(f"link {link} " + "x" * 24_000) from cause
        raise RuntimeError("link 0 " + "y" * 24_000)

    trace = (await run(q, lambda job: fail(links), retry_max=0)).error.traceback
    assert all(f"RuntimeError: link {link} " in trace for link in range(links + 1))
    assert trace.count("was the direct cause") == trace.count('"x" * 24_000) from cause') == links
