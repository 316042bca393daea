"""Three members, and the primary changes."""

import asyncio
from contextlib import ExitStack, contextmanager

import pytest

from tests.faults.helpers import Calls, add, assert_ran_once
from tests.support.servers import ThreeNodes
from tests.support.waiting import until


@pytest.fixture(scope="module")
def three(mongodb):
    with ThreeNodes(mongodb) as server:
        yield server


@pytest.fixture
async def cluster(three):
    """The three members, all caught up."""
    await asyncio.to_thread(three.start)
    with three.client(w=3, timeoutMS=60_000) as client:
        await asyncio.to_thread(client.test.barrier.insert_one, {})
    return three


def kill(server):
    server.primary().kill()
    server.primary()


def freeze(server):
    old = server.primary()
    old.freeze()
    server.primary()
    old.thaw()


@pytest.mark.parametrize("fault", [kill, freeze, ThreeNodes.step_down])
async def test_a_failover_under_load_loses_doubles_and_repeats_nothing(cluster, connect, fault):
    q, calls, jobs, enough = connect(cluster.url), Calls(), [], asyncio.Event()

    async def produce(number):
        options = [{}, {}, {"group": "g"}, {"delay": 0.1}][number]
        while not enough.is_set():
            jobs.append(await q.add_job(q.create_job(**options)))  # The queue itself sees each add through.
            await asyncio.sleep(0.1 if options else 0.005)

    options = {"concurrency": 20, "lease": 3, "master_interval": 0.2}
    first, second = (connect(cluster.url).worker(calls.handler, **options) for _ in range(2))
    async with first, second:
        jobs += await add(q, 5, data="hold")
        async with asyncio.TaskGroup() as producers:
            for number in range(4):
                producers.create_task(produce(number))
            await until(lambda: len(calls) > 50, 30)
            await asyncio.to_thread(fault, cluster)
            before = len(calls)
            await until(lambda: len(calls) > before + 50, 40)
            enough.set()
        calls.release.set()
        await assert_ran_once(q, jobs, calls)
    assert await q.count_jobs() == len(jobs)


@contextmanager
def on_secondaries(server, fail_point):
    with ExitStack() as stack:
        for node in server.secondaries():
            admin = stack.enter_context(node.client()).admin
            admin.command("configureFailPoint", fail_point, mode="alwaysOn")
            stack.callback(admin.command, "configureFailPoint", fail_point, mode="off")
        yield


def behind(server):
    """Keeps what the secondaries know to be committed where it is, though they go on acknowledging writes.

    One that is elected then answers majority reads from that past. Every new primary does, for a moment.
    """
    return on_secondaries(server, "disableSnapshotting")


async def test_an_add_a_claim_and_an_outcome_that_are_rolled_back_are_made_again(cluster, connect):
    q, calls = connect(cluster.url), Calls()
    async with q.worker(calls.handler, concurrency=5) as worker:
        [running] = await add(q, data="hold")
        await until(lambda: calls)
        worker.pause()
        [waiting] = await add(q)
        old = cluster.primary()
        with on_secondaries(cluster, "stopReplProducer"):
            worker.resume()
            calls.release.set()
            adding = asyncio.gather(add(q), add(q, unique="k"), add(connect(cluster.url), unique="k"))
            with old.client() as client:
                doomed = client.jobqueue[f"jobqueue.{q.name}.jobs"]
                await until(lambda: doomed.find_one({"_id": running.id, "status": "completed"}))
                await until(lambda: doomed.find_one({"_id": waiting.id, "status": "active"}))
                await until(lambda: doomed.count_documents({}) == 4)
            assert waiting.id not in calls
            old.kill()
        [plain], [first], [second] = await adding
        await assert_ran_once(q, [running, waiting, plain, first, second], calls)


async def test_a_range_lease_that_is_rolled_back_never_reaches_its_jobs(cluster, connect):
    q, calls = connect(cluster.url), Calls()
    jobs = await add(q, 300, data="hold")
    async with q.worker(calls.handler, concurrency=30, lease=6) as worker:
        await until(lambda: calls)
        worker.pause()
        calls.release.set()
        await assert_ran_once(q, jobs[:30], calls)
        old = cluster.primary()
        with on_secondaries(cluster, "stopReplProducer"):
            worker.resume()
            with old.client() as client:
                doomed = client.jobqueue[f"jobqueue.{q.name}"]
                await until(lambda: doomed.meta.find_one({"range.taken": 60}))
                await asyncio.sleep(3)  # Past a third of the lease, when a claim that is in doubt is renewed.
                assert doomed.jobs.count_documents({"status": "active"}) == 0
            old.kill()
        await assert_ran_once(q, jobs, calls)


async def test_a_new_primary_that_is_behind_does_not_stop_a_handler(cluster, connect):
    q, calls = connect(cluster.url), Calls()
    async with q.worker(calls.handler):
        with behind(cluster):
            jobs = await add(q, data="hold")
            await until(lambda: calls)
            await asyncio.to_thread(cluster.step_down)
            await asyncio.sleep(2)  # The worker looks at its jobs several times.
        await add(q)  # The commit point has caught up.
        calls.release.set()
        await assert_ran_once(q, jobs, calls)


async def test_a_new_primary_that_is_behind_does_not_deny_an_acknowledged_job(cluster, connect):
    q = connect(cluster.url)
    await add(q)
    with behind(cluster):
        job, doomed = await add(q, 2)
        await asyncio.to_thread(cluster.step_down)
        calls = [q.get_job(job), q.wait_job(job, 3), q.cancel_job(doomed), add(q, depends_on=[job])]
        answers = asyncio.gather(*calls, return_exceptions=True)
        await asyncio.wait([answers], timeout=2)
    found, waited, cancelled, children = await answers
    assert (found and found.id, cancelled) == (job.id, 1)
    assert isinstance(waited, TimeoutError)
    assert children[0].depends_on == [job.id]


async def test_an_add_is_not_acknowledged_without_a_majority(cluster, connect):
    q = connect(cluster.url, timeoutMS=1000, w=1)
    await add(connect(cluster.url))
    await q.summary()
    job = q.create_job()
    for node in cluster.secondaries():
        node.freeze()
    for _ in range(2):  # The second finds the job stored, though on the primary alone.
        with pytest.raises(ConnectionError):
            await q.add_job(job)

    await asyncio.to_thread(cluster.start)
    patient = connect(cluster.url)
    await patient.add_job(job)
    assert await patient.count_jobs() == 2
