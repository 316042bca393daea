"""Behind mongos the queue goes by its shard's clock, whatever the routers' say."""

import asyncio
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.deployment.programs import install
from tests.faults.helpers import Calls, add, assert_ran_once
from tests.support.servers import Sharded
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the skew needs LD_PRELOAD")]

SKEWS = {"ahead": 30, "behind": -30}


@pytest.fixture(scope="module")
def routers(mongodb, tmp_path_factory):
    """The URLs of a cluster's routers: `right`, `ahead` and `behind`."""
    compiler, folder = shutil.which("cc") or install("gcc") / "bin/gcc", tmp_path_factory.mktemp("skew")
    with Sharded(mongodb) as cluster:
        urls = {"right": cluster.url}
        for name, skew in SKEWS.items():
            library, source = folder / f"{name}.so", Path(__file__).with_name("skew.c")
            subprocess.run([compiler, "-shared", "-fPIC", f"-DSKEW={skew}", source, "-o", library], check=True)
            router = cluster.add_router(LD_PRELOAD=library)
            with router.client() as client:
                lead = client.admin.command("hello")["localTime"].replace(tzinfo=UTC) - datetime.now(UTC)
            assert lead.total_seconds() == pytest.approx(skew, abs=5)
            urls[name] = f"mongodb://{router.address}/"
        yield urls


@pytest.mark.parametrize("router", SKEWS)
async def test_readers_and_producers_have_the_shards_time(routers, connect, router):
    await add(connect(routers["right"]))
    assert abs((await connect(routers[router]).server_info()).clock_offset) < 2
    [job] = await add(connect(routers[router]), delay="1m")
    assert abs(job.date_enable - datetime.now(UTC) - timedelta(minutes=1)) < timedelta(seconds=5)


@pytest.mark.parametrize("router", SKEWS)
async def test_a_new_queues_first_job_has_the_shards_time(routers, connect, router):
    [job] = await add(connect(routers[router]))
    assert abs(job.date_created - datetime.now(UTC)) < timedelta(seconds=5)


async def test_a_worker_behind_a_fast_router_starts_nothing_early_and_stalls_nothing(routers, connect):
    q, calls = connect(routers["right"]), Calls()
    async with connect(routers["ahead"]).worker(calls.handler, names=["other"], master_interval=0.1, lease=1):
        [early] = await add(q, name="other", delay=25)
        async with q.worker(calls.handler, names=["held"], master=False):
            held = await add(q, name="held", data="hold", retry_max=0)
            await until(lambda: calls[held[0].id])
            # By its end, the reviewer has had time to act on a lease that it took to have ended.
            await assert_ran_once(q, await add(q, name="other", delay=4), calls)
            calls.release.set()
            await assert_ran_once(q, held, calls)
    assert calls[early.id] == 0


async def test_a_reviewer_behind_a_slow_router_rescues_a_dead_workers_job_in_time(routers, connect, spawn):
    q = connect(routers["behind"])
    [job] = await add(connect(routers["right"]), retry_delay=0)
    source = """
import os, sys
from jobqueue import SyncQueue

SyncQueue(*sys.argv[1:]).process(lambda job: os._exit(0), lease=1, master=False)
"""
    await asyncio.to_thread(spawn.code(source, q.name, routers["right"]).finish)
    async with q.worker(lambda job: "rescued", master_interval=0.1, lease=1):
        assert (await q.wait_job(job, 20)).result == "rescued"
