"""Using a queue once the main thread has ended."""

import pytest

LATER = {
    "thread": "threading.Thread(target=lambda: (threading.main_thread().join(), use())).start()",
    "atexit": "atexit.register(use)",
}


@pytest.mark.parametrize("later", LATER)
def test_a_first_use_stores_and_runs_jobs(script, sq, later):
    output = script(f"""
        import asyncio, atexit, threading

        def use():
            from jobqueue import Queue
            from jobqueue.runtime.background import keeper

            queue, heard = Queue(NAME), threading.Event()
            queue.sync.on("added", lambda event: heard.set())
            queue.sync.add_job(queue.create_job())
            assert heard.wait(10)
            asyncio.run(queue.add_job(queue.create_job()))
            keeper.block(queue.add_job(queue.create_job()))
            queue.sync.process(lambda job: None, until_idle=True)

        {LATER[later]}
    """)
    assert (output, sq.count_by("status")) == ("", {"completed": 3})


def test_a_loop_that_was_connected_before_opens_more_connections(script, sq):
    output = script("""
        import asyncio, threading
        from jobqueue import Queue

        queue, connected = Queue(NAME), threading.Event()

        async def use():
            await queue.add_job(queue.create_job())
            connected.set()
            threading.main_thread().join()
            assert await asyncio.gather(*(queue.count_jobs() for _ in range(10))) == [1] * 10
            await queue.add_job(queue.create_job())

        threading.Thread(target=lambda: asyncio.run(use())).start()
        connected.wait()
    """)
    assert (output, sq.count_jobs()) == ("", 2)


def test_a_first_use_while_another_thread_fails_to_import_the_pool(script, sq):
    output = script("""
        import sys, threading, types

        def use():
            threading.main_thread().join()
            from jobqueue import SyncQueue

            assert "concurrent.futures.thread" not in sys.modules
            sys.modules["concurrent.futures.thread"] = types.ModuleType("half_made")
            queue = SyncQueue(NAME)
            queue.add_job(queue.create_job())

        threading.Thread(target=use).start()
    """)
    assert (output, sq.count_jobs()) == ("", 1)
