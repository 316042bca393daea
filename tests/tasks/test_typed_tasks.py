from __future__ import annotations

import asyncio
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from bson import ObjectId
from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, SecretStr
from pymongo import AsyncMongoClient

from jobqueue import InvalidConfig, InvalidJob, Queue, SyncQueue, current_job
from tests.scheduling.stage import add, finished, pass_sentinel, status
from tests.support.waiting import until


class Body(BaseModel):
    text: str = Field(alias="Text")
    day: date


BODY = Body(Text="hello", day=date(2030, 1, 2))


@pytest.fixture
def received():
    return []


@pytest.fixture
def send(q, received):
    @q.task(priority="high", retry_max=5)
    async def send(to: str, body: Body, copies: int = 1) -> str:
        """Send it."""
        received.append((to, body, copies))
        return to

    return send


@pytest.mark.core
async def test_every_way_to_add_runs_the_task_with_its_types_rebuilt(q, send, received):
    jobs = [
        await send.enqueue("a", BODY),
        await send.options(tags=["t"]).enqueue(body=BODY, to="b"),
        await asyncio.to_thread(send.sync.enqueue, "c", BODY),
        *await q.add_jobs([send.job(to, BODY) for to in "de"]),
        await add(q, {"to": "f", "body": {"Text": "hello", "day": "2030-01-02"}}, name="send"),
    ]
    await q.process(until_idle=True)
    assert received == [(to, BODY, 1) for to in "abcdef"]
    assert [(await q.get_job(job)).result for job in jobs] == list("abcdef")
    assert {(job.name, job.priority, *sorted(job.data)) for job in jobs} == {("send", "high", "body", "to")}


async def test_a_task_is_still_its_function(q, send):
    assert await send("a", BODY) == "a"
    assert (send.__name__, send.__doc__, await q.count_jobs()) == ("send", "Send it.", 0)


def test_the_call_overrides_the_task_which_overrides_the_queue():
    @Queue(job_options={"priority": "low", "timeout": 1, "retry_max": 1}).task(timeout=2, retry_max=2, name="named")
    def task(): ...

    job = task.options(retryMax=3).options(tags=["t"]).job()
    assert (job.name, job.priority, job.timeout, job.retry_max, job.tags) == ("named", "low", 2, 3, ["t"])
    assert task.job().retry_max == 2


async def test_options_carry_a_session(q, url, send):
    async with AsyncMongoClient(url) as client, client.start_session() as session:
        for end in (session.abort_transaction, session.commit_transaction):
            await session.start_transaction()
            await send.options(session=session).options(delay="5m").enqueue(end.__name__, BODY)
            await end()
    assert [job.data["to"] for job in await q.find_jobs()] == ["commit_transaction"]


async def test_a_wrong_call_is_refused_by_name_and_stores_nothing(q, send):
    @q.task
    async def log_in(password: SecretStr): ...

    for cause, call in {
        "copies": send.enqueue("a", BODY, copies="many"),
        "body": send.enqueue("a"),
        "colour": send.enqueue("a", BODY, colour="red"),
        "password": log_in.enqueue(SecretStr("hunter2")),
    }.items():
        with pytest.raises(InvalidJob, match=cause) as refusal:
            await call
        assert "hunter2" not in str(refusal.value)
    assert await q.count_jobs() == 0


async def test_unannotated_and_variadic_arguments_arrive_unchanged(q, received):
    @q.task
    def anything(first, /, owner: ObjectId, *rest, session=None, **more):
        received.append((first, owner, rest, session, more, current_job().name))

    owner = ObjectId()
    await anything.enqueue({"$set": [1]}, owner, b"x", 2.5, session="mine", self=1, first=2)
    await q.process(until_idle=True)
    assert received == [({"$set": [1]}, owner, (b"x", 2.5), "mine", {"self": 1, "first": 2}, "anything")]


async def test_arguments_that_no_longer_fit_fail_the_attempt_until_a_deploy_mends_them(q, url):
    async def deploy(function):
        async with Queue(q.name, url) as release:
            release.task(name="greet")(function)
            await release.process(until_idle=True)
        return await q.get_job(job)

    async def broken(who: int): ...

    async def mended(who: str, greeting: str = "hello"):
        return f"{greeting} {who}"

    job = await add(q, {"who": "world"}, name="greet", backoff="fixed")
    failed = await deploy(broken)
    assert failed.status == "failed"
    assert "who" in failed.error.message
    await q.run_now(job)
    assert (await deploy(mended)).result == "hello world"


def test_mistakes_in_a_declaration_are_refused(q, send):
    with pytest.raises(InvalidConfig, match="already a task named 'send'"):
        q.task(name="send")(lambda: None)
    with pytest.raises(InvalidJob, match="did you mean 'priority'"):
        q.task(priorty="high")
    with pytest.raises(InvalidConfig, match="concurrency"):
        q.task(concurrency=0)
    with pytest.raises(InvalidConfig, match="by keyword"):
        q.task("send")
    with pytest.raises(InvalidJob, match="data"):
        send.options(data={})


async def test_a_worker_takes_only_its_tasks_unless_it_has_a_handler(q, send):
    typed, other = await send.enqueue("a", BODY), await add(q, name="other")
    await q.process(until_idle=True)
    assert [await status(q, typed), await status(q, other)] == ["completed", "waiting"]
    typed = await send.enqueue("b", BODY)
    await q.process(lambda job: "handler", until_idle=True)
    assert [(await q.get_job(job)).result for job in (typed, other)] == ["b", "handler"]


@pytest.mark.parametrize("persistent", [True, False])
async def test_a_tasks_concurrency_holds_back_no_other(q, persistent):
    count, go = Counter(), asyncio.Event()

    @q.task(concurrency=2, persistent=persistent)
    async def narrow():
        count["now"] += 1
        count["most"] = max(count["most"], count["now"])
        await go.wait()
        count["now"] -= 1

    jobs = await q.add_jobs([narrow.job() for _ in range(12)])
    async with q.worker(lambda job: None, concurrency=6, grace=0):
        await until(lambda: count["now"])
        await pass_sentinel(q)
        assert await q.count_jobs(status="active") == 2
        go.set()
        await asyncio.gather(*(finished(q, job) for job in jobs))
    assert count["most"] == 2


def test_a_sync_queues_tasks_block(q, url):
    with SyncQueue(q.name, url) as blocking:

        @blocking.task
        def double(n: int) -> int:
            return 2 * n

        job = double.options(priority="high").enqueue(21)
        blocking.process(until_idle=True)
        assert blocking.get_job(job).result == 42


class Booking(BaseModel):
    day: date
    nights: dict[int, timedelta]
    price: Decimal


@dataclass
class Stay:
    day: date


class Room:
    def __init__(self, number):
        self.number = int(getattr(number, "number", number))

    def __eq__(self, other):
        return isinstance(other, Room) and self.number == other.number


DAY = date(2030, 1, 2)
BOOKING = Booking(day=DAY, nights={1: timedelta(days=1)}, price=Decimal("1.50"))
STORED_BOOKING = {"day": "2030-01-02", "nights": {"1": "P1D"}, "price": Decimal("1.50")}


@pytest.mark.parametrize(
    ("annotation", "value", "result"),
    [
        (Booking, BOOKING, STORED_BOOKING),
        (list[Stay], [Stay(DAY)], [{"day": "2030-01-02"}]),
        (dict[date, set[int]], {DAY: {1}}, {"2030-01-02": [1]}),
        (Annotated[Room, PlainValidator(Room), PlainSerializer(lambda room: room.number)], Room(7), 7),
    ],
)
async def test_what_a_task_can_take_it_can_return(q, annotation, value, result):
    @q.task
    def echo(value: annotation):
        return value

    job = await echo.enqueue(value)
    await q.process(until_idle=True)
    assert (await q.get_job(job)).result == result


async def test_a_model_with_a_date_serves_as_data_state_and_a_handlers_result(q):
    async def handler(job):
        await job.set("booking", BOOKING)
        return BOOKING

    job = await q.add_job(q.create_job(data=BOOKING))
    await q.process(handler, until_idle=True)
    job = await q.get_job(job)
    assert job.data == job.get("booking") == job.result == STORED_BOOKING
    assert Booking(**job.result) == BOOKING
