"""Mistakes that users make, and input that must not harm other jobs."""

import pytest

from jobqueue import InvalidConfig, InvalidJob, Queue, Reschedule
from tests.support.waiting import until


def test_a_url_in_place_of_the_name_is_refused_without_its_password():
    with pytest.raises(InvalidConfig, match="name comes first") as caught:
        Queue("mongodb://user:secret@localhost/app")
    assert "secret" not in str(caught.value)


async def test_a_task_is_refused_as_the_handler(q):
    @q.task
    async def greet(name): ...

    with pytest.raises(InvalidConfig, match="is a task"):
        await q.process(greet, until_idle=True)


async def test_a_parent_with_the_same_single_instance_key_is_refused(q):
    parent = await q.add_job(q.create_job(single_instance="k"))
    with pytest.raises(InvalidJob, match="same single_instance"):
        await q.add_job(q.create_job(single_instance="k", depends_on=[parent]))


async def test_a_reschedule_to_no_instant_fails_only_its_own_job(q):
    class Later(Reschedule):
        def __init__(self):
            self.run_at = {"in": {"years": 9000}}

    async def handler(job):
        if job.data:
            raise Later

    bad, good = await q.add_jobs([q.create_job(data=True, retry_max=0), q.create_job()])
    await q.process(handler, concurrency=2, until_idle=True)
    assert (await q.get_job(bad)).error.type == "InvalidJob"
    assert (await q.get_job(good)).status == "completed"


async def test_a_request_behind_an_open_transaction_holds_up_no_group(q, server):
    first = await q.add_job(q.create_job(single_instance="k"))
    with server.client() as client, client.start_session() as one, client.start_session() as two:
        one.start_transaction()
        await q.add_job(q.create_job(single_instance="k"), session=one)
        async with q.worker(lambda job: None):
            await q.wait_job(first, 10)
            two.start_transaction()
            await q.add_job(q.create_job(single_instance="k"), session=two)
            one.commit_transaction()
            grouped = await q.add_jobs([q.create_job(group="g") for _ in range(3)])
            assert (await q.wait_job(grouped[-1], 20)).status == "completed"
            two.commit_transaction()

            async def ran_again():
                return await q.count_jobs(status="completed") > 4

            await until(ran_again, 20)


async def test_a_tasks_job_is_refused_by_another_queue(q):
    @q.task
    def send(n: int) -> None: ...

    async with q.sibling(f"{q.name}_other") as other:
        await other.add_job(q.create_job(name="no task"))
        for job in (send.job(1), q.create_job(name="send", data={"n": 1})):
            for call in (other.add_job(job), other.add_jobs([other.create_job(), job])):
                with pytest.raises(InvalidJob, match=f"'send' is a task of the queue '{q.name}'"):
                    await call
        assert await other.count_jobs() == 1
        other.task(send.function)
        assert (await other.add_job(send.job(1))).status == "waiting"
        await other.drop()


@pytest.mark.parametrize("data", [{"y": 1}, {"x": "one"}, None, [1]])
async def test_a_schedule_whose_task_could_never_take_its_data_is_refused(q, data):
    @q.task(on_cancel=print)
    def new(x: int) -> None: ...

    for call in (q.schedule("s", every="1h", name="new", data=data), q.schedule("new", every="1h", data=data)):
        with pytest.raises(InvalidJob):
            await call
    assert await q.schedules() == []
    assert (await q.schedule("new", every="1h", data={"x": 1})).options == {"name": "new", "data": {"x": 1}}


async def test_an_edit_that_its_task_could_never_take_is_refused(q):
    job = await q.task(name="new")(lambda x: None).enqueue(1)
    with pytest.raises(InvalidJob, match="no parameter 'y'"):
        await q.update_job(job, data={"y": 1})
    assert (await q.update_job(job, data={"x": 2})).data == {"x": 2}
