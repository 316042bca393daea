"""A write that is resent, or that the network delivers late, never undoes a later one."""

import asyncio
import threading

import pytest

from jobqueue import Limit
from tests.support.waiting import until


async def hourly(q):
    return await q.schedule("s", every="1h", data="first")


async def intervals(q):
    return [(each.every, each.options["data"]) for each in await q.schedules()]


# The first write, a later one, how to read the result, and what that must be.
CASES = {
    "pause": (lambda q: q.pause(), lambda q: q.resume(), lambda q: q.paused(), []),
    "resume": (lambda q: q.resume("a"), lambda q: q.pause("a"), lambda q: q.paused(), ["a"]),
    "limit": (
        lambda q: q.set_limit(concurrency=1),
        lambda q: q.set_limit(concurrency=2),
        lambda q: q.limits(),
        [Limit(None, 2)],
    ),
    "timing": (hourly, lambda q: q.schedule("s", every="1m", data="later"), intervals, [(60, "later")]),
    "deleted schedule": (hourly, lambda q: q.unschedule("s"), intervals, []),
    "unschedule": (lambda q: q.unschedule("old"), lambda q: q.schedule("old", every=9, data=1), intervals, [(9, 1)]),
}


@pytest.fixture(params=CASES)
async def case(request, q):
    await q.schedule("old", every="1d")
    if request.param != "unschedule":
        await q.unschedule("old")
    return CASES[request.param]


def is_write(command):
    return next(iter(command)) in ("update", "delete")


async def test_a_copy_that_arrives_late_changes_nothing(q, case, proxy, connect, documents):
    first, later, read, expected = case
    lost = proxy.drop_reply(is_write)
    await first(connect(proxy.url))
    await later(q)
    documents.database.command(
        {name: lost.command[name] for name in ("update", "updates", "delete", "deletes") if name in lost.command}
    )
    assert await read(q) == expected


async def test_a_lost_reply_does_not_repeat_a_write_that_another_has_followed(q, case, proxy, connect):
    first, later, read, expected = case
    lost, followed = proxy.drop_reply(is_write), threading.Event()

    def hold_up(command):
        return lost.dropped and not followed.wait(10)

    proxy.drop_reply(hold_up)
    writing = asyncio.create_task(first(connect(proxy.url)))
    await until(lambda: lost.dropped)
    await later(q)
    followed.set()
    await writing
    assert await read(q) == expected


async def test_unschedule_tells_of_its_own_delete_after_a_lost_reply(q, proxy, connect):
    await hourly(q)
    proxy.drop_reply(is_write)
    assert await connect(proxy.url).unschedule("s")
    assert not await q.unschedule("s")
    assert (await hourly(q)).every == 3600
