"""A parent that does not complete cancels its dependants, and reanimating it brings them back."""

import asyncio

import pytest

from tests.support.waiting import until


@pytest.mark.core
async def test_a_failure_cancels_all_the_way_down_and_reanimating_undoes_it(q, chain, run, statuses):
    first, *rest = await chain(6, retry_max=0)

    assert await run(failing=[0]) == [0]
    assert await statuses(first, *rest) == ["terminated"] + ["cancelled"] * 5
    assert first.id in (await q.get_job(rest[0])).error.message
    assert await q.reanimate_job(status="terminated") == 1
    assert await statuses(*rest) == ["waiting"] * 5
    assert await run() == list(range(6))
    assert (await q.get_job(rest[-1])).error is None


@pytest.mark.parametrize("verb", ["cancel_job", "terminate_job", "remove_job"])
async def test_ending_a_waiting_parent_cancels_its_dependants_without_a_worker(q, chain, statuses, verb):
    first, *rest = await chain(4)
    await getattr(q, verb)(first)

    assert await statuses(*rest) == ["cancelled"] * 3


@pytest.mark.parametrize("verb", ["cancel_job", "terminate_job", "remove_job"])
async def test_ending_a_running_parent_cancels_its_dependants(q, chain, verb):
    started = asyncio.Event()

    async def handler(job):
        started.set()
        await asyncio.Event().wait()

    first, _, last = await chain(3)
    async with q.worker(handler):
        await started.wait()
        await getattr(q, verb)(first)

        assert (await q.wait_job(last, 20)).status == "cancelled"


async def test_a_failed_parent_that_is_not_kept_still_cancels(chain, run, statuses):
    _, *rest = await chain(3, retry_max=0, retention=0)
    await run(failing=[0])

    assert await statuses(*rest) == ["cancelled"] * 2


async def test_any_one_parent_cancels_at_once_and_spares_the_others(q, statuses):
    parents = [q.create_job() for _ in range(3)]
    child = q.create_job(depends_on=parents)
    await q.add_jobs([*parents, child])
    await q.cancel_job(parents[0])

    assert await statuses(*parents[1:], child) == ["waiting", "waiting", "cancelled"]


async def test_a_child_of_a_parent_that_has_already_failed_is_cancelled_and_can_return(q, chain, run):
    (parent,) = await chain(1)
    await q.terminate_job(parent)
    child = await q.add_job(q.create_job(data=1, depends_on=[parent]))

    assert (await q.get_job(child)).status == "cancelled"
    await q.reanimate_job(parent)
    assert await run() == [0, 1]


async def test_a_tolerant_child_runs_once_all_have_ended_and_sees_how(q, run):
    parents = [q.create_job(data=data, retry_max=0) for data in ("good", "bad", "cancelled", "removed")]
    parents.append(q.create_job(data="late", delay=3600))
    child = q.create_job(data="child", depends_on=parents, on_parent_failure="run")
    await q.add_jobs([*parents, child, q.create_job(data="grandchild", depends_on=[child])])
    await q.cancel_job(parents[2])
    await q.remove_job(parents[3])

    assert sorted(await run(failing=["bad"])) == ["bad", "good"]
    await q.run_now(parents[4])
    assert await run() == ["late", "child", "grandchild"]
    seen = await (await q.get_job(child)).parents()
    assert [parent.status for parent in seen] == ["completed", "terminated", "cancelled", "cancelled", "completed"]
    assert seen[1].error.message == "as planned"


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
async def test_a_child_returns_only_when_every_failed_parent_has(q, run, statuses, order):
    parents = [q.create_job(data="parent") for _ in order]
    child = q.create_job(data="child", depends_on=parents)
    await q.add_jobs([*parents, child])
    await q.cancel_job(parents)

    await q.reanimate_job(parents[order[0]])
    assert (await run(), await statuses(child)) == (["parent"], ["cancelled"])
    await q.reanimate_job(parents[order[1]])
    assert await run() == ["parent", "child"]


async def test_a_dependant_that_was_cancelled_on_request_stays_cancelled(q, chain, run, statuses):
    jobs = await chain(4)
    await q.cancel_job(jobs[2])
    await q.cancel_job(jobs[0])
    await q.reanimate_job(jobs[0])

    assert await run() == [0, 1]
    assert await statuses(*jobs[2:]) == ["cancelled"] * 2


async def test_reanimating_a_child_alone_does_not_get_it_past_a_failed_parent(q, chain, run, statuses):
    parent, child = await chain(2)
    await q.cancel_job(parent)
    await q.reanimate_job(child)

    assert (await run(), await statuses(child)) == ([], ["cancelled"])


async def test_reanimating_a_completed_parent_does_not_run_its_dependants_again(q, chain, run):
    parent, _ = await chain(2)
    await run()
    await q.reanimate_job(parent)

    assert await run() == [0]


async def test_a_dependant_whose_key_was_taken_meanwhile_stays_cancelled(q, chain, run, statuses):
    (parent,) = await chain(1)
    child = await q.add_job(q.create_job(data="child", depends_on=[parent], unique="k"))
    await q.cancel_job(parent)
    await q.add_job(q.create_job(unique="k", delay=3600))
    await q.reanimate_job(parent)

    assert (await run(), await statuses(child)) == ([0], ["cancelled"])


async def test_dependants_get_their_hook_and_events_and_can_still_return(q, chain, run):
    hooked, events = [], []
    q.on("cancelled", lambda event: events.append(event.job_id))
    await run(on_cancel=print)
    jobs = await chain(3)
    await q.cancel_job(jobs[0])
    await run(on_cancel=lambda job: hooked.append(job.data))
    await until(lambda: len(events) >= 3)

    assert (sorted(hooked), events) == ([0, 1, 2], [job.id for job in jobs])
    await q.reanimate_job(jobs[0])
    assert await run() == [0, 1, 2]


async def test_a_wide_and_deep_workflow_is_cancelled_and_restored_whole(q, chain):
    first, *_, last = await chain(100)
    await q.add_jobs(q.create_job(depends_on=[last]) for _ in range(2500))

    await q.cancel_job(first)
    assert await q.count_by("status") == {"cancelled": 2600}
    await q.reanimate_job(first)
    assert await q.count_by("status") == {"waiting": 2600}
