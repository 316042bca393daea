import asyncio
import functools
import threading
import time
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from contextvars import ContextVar

import pytest

from jobqueue import InvalidConfig, JobTimeout, Terminate, current_job
from tests.scheduling.stage import add, status

tenant = ContextVar("tenant", default=None)


def blocking(job):
    return {"tenant": tenant.get(), "thread": threading.get_ident()}


async def on_loop(job):
    return blocking(job)


def enter(job, threads):
    threads.append(threading.get_ident())
    if job.data:
        tenant.set(job.data)  # Never reset, which the next job must not notice.


@pytest.mark.parametrize("handler", [on_loop, blocking])
@pytest.mark.parametrize("kind", ["async", "plain"])
async def test_a_context_variable_reaches_the_handler_and_not_the_next_job(q, kind, handler):
    threads = []

    @contextmanager
    def plain(job):
        yield enter(job, threads)

    @asynccontextmanager
    async def asynchronous(job):
        yield enter(job, threads)

    q.around(plain if kind == "plain" else asynchronous)
    jobs = [await add(q, "acme"), await add(q)]
    await q.process(handler, until_idle=True)
    results = [(await q.get_job(job)).result for job in jobs]
    assert [result["tenant"] for result in results] == ["acme", None]
    assert threads == [result["thread"] if kind == "plain" else threading.get_ident() for result in results]


async def test_they_nest_in_order_round_each_attempt_and_see_how_it_ends(q):
    events = []

    class Layer:
        def __init__(self, name):
            self.name = name

        async def __aenter__(self):
            events.append(self.name)

        async def __aexit__(self, kind, *_):
            events.append((self.name, kind))

    async def handler(job):
        if job.process_count == 1:
            raise KeyError
        if job.process_count == 2:
            await asyncio.Event().wait()

    q.around(lambda job: Layer("outer"))
    q.around(lambda job: Layer("inner"))
    await add(q, retry_delay=0, timeout=0.3)
    await q.process(handler, until_idle=True)
    endings = (KeyError, JobTimeout, None)
    assert events == [event for kind in endings for event in ("outer", "inner", ("inner", kind), ("outer", kind))]


async def test_it_can_swallow_or_replace_an_error_and_its_own_error_fails_the_attempt(q):
    @q.around
    @contextmanager
    def judge(job):
        if job.data == "set-up":
            raise OSError("no connection")
        try:
            with suppress(KeyError):
                yield
        except ValueError:
            raise Terminate("hopeless") from None

    def handler(job):
        raise KeyError if job.data == "swallowed" else ValueError

    jobs = [await add(q, label, backoff="fixed") for label in ("swallowed", "replaced", "set-up")]
    await q.process(handler, until_idle=True)
    assert [await status(q, job) for job in jobs] == ["completed", "terminated", "failed"]


async def test_a_factory_is_called_once_for_each_attempt(q):
    made = []

    @q.around
    def connect(job):
        made.append(job.id)
        return nullcontext()

    job = await add(q)
    await q.process(on_loop, until_idle=True)
    assert made == [job.id]


def test_a_generator_without_its_decorator_is_refused(q):
    def forgotten(job):
        yield

    with pytest.raises(InvalidConfig, match="contextmanager"):
        q.around(forgotten)


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


async def test_an_async_task_under_a_plain_decorator_runs_inside_a_plain_one(q):
    events = []

    @q.around
    @contextmanager
    def scope(job):
        tenant.set("acme")
        events.append("enter")
        try:
            yield
        finally:
            events.append("leave")

    @q.task(timeout=0.5, retry_max=0)
    @decorated
    async def work(seconds: float) -> str:
        try:
            await current_job().set("began", True)
            await asyncio.sleep(seconds)
        finally:
            events.append("work")
        return tenant.get()

    quick, slow = await work.enqueue(0.01), await work.enqueue(100)
    await q.process(until_idle=True)
    assert events == ["enter", "work", "leave"] * 2
    assert ((await q.get_job(quick)).result, (await q.get_job(slow)).error.type) == ("acme", "JobTimeout")


async def sleeps(job):
    await asyncio.sleep(100)


def watches(job):
    while not job.cancelled:
        time.sleep(0.01)


def reports(job):
    while True:
        job.update_progress(1)


@pytest.mark.parametrize("handler", [sleeps, watches, reports])
@pytest.mark.parametrize("kind", ["async", "plain"])
@pytest.mark.parametrize(("answer", "error"), [(None, "JobTimeout"), (Terminate, "Terminate")])
async def test_it_catches_a_timeout_as_such_and_cannot_complete_the_job(q, kind, handler, answer, error):
    caught = []

    @contextmanager
    def plain(job):
        try:
            yield
        except Exception as raised:
            caught.append(type(raised))
            if answer:
                raise answer("too slow") from None

    @asynccontextmanager
    async def asynchronous(job):
        with plain(job):
            yield

    q.around(plain if kind == "plain" else asynchronous)
    job = await add(q, timeout=0.2, retry_max=0)
    await q.process(handler, until_idle=True)
    assert (caught, (await q.get_job(job)).error.type) == ([JobTimeout], error)
