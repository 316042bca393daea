"""The demo's worker processes, and its view of their jobs."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from jobqueue import Job, SyncQueue
from jobqueue.cli.errors import Failure
from jobqueue.cli.jobs import fetch
from jobqueue.cli.output import console, status_text
from jobqueue.runtime.clock import monotonic

_PATIENCE = 60
_FRAME = 0.08

Wait = Callable[[Callable[[list[Job]], bool]], list[Job]]


class Workers:
    def __init__(self, queue: str, url: str) -> None:
        self.running: list[subprocess.Popen[bytes]] = []
        self._queue = queue
        self._environment = {**os.environ, "JOBQUEUE_URL": url}

    def start(self, *, reviewer: bool) -> int:
        role = "reviewer" if reviewer else "worker"
        # -P keeps files in the current folder from standing in for modules, and a new session keeps Ctrl-C off.
        command = [sys.executable, "-P", "-m", "jobqueue.cli.demo.worker", self._queue, role]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, env=self._environment, start_new_session=True)
        self.running.append(process)
        return process.pid

    def kill(self) -> int:
        with self.running.pop() as process:
            process.kill()
        return process.pid

    def check(self) -> None:
        for process in self.running:
            if process.poll() is not None:
                raise Failure(f"the demo's worker {process.pid} ended with exit code {process.returncode}")

    def close(self) -> None:
        while self.running:
            with suppress(subprocess.TimeoutExpired):
                self.running[-1].communicate(timeout=5)
            self.kill()


class Stage:
    """A terminal gets a live table, and a pipe a line for each change."""

    def __init__(self, *, stderr: bool) -> None:
        self._console = console(stderr=stderr)

    def tell(self, line: str, style: str = "") -> None:
        self._console.print(Text(line, style))

    @contextmanager
    def watching(self, queue: SyncQueue, jobs: list[Job], workers: Workers) -> Iterator[Wait]:
        """Yields a function that shows the jobs until they meet a condition, and returns them."""
        told: dict[str, object] = {}
        live = Live(console=self._console, auto_refresh=False)

        def wait(condition: Callable[[list[Job]], bool]) -> list[Job]:
            deadline = monotonic() + _PATIENCE
            while monotonic() < deadline:
                workers.check()
                now = [fetch(queue, job.id) for job in jobs]
                if self._console.is_interactive:
                    live.update(_table(now), refresh=True)
                else:
                    self._tell_changes(now, told)
                if condition(now):
                    return now
                time.sleep(_FRAME)
            raise Failure(f"the demo's jobs did not get on within {_PATIENCE} s")

        if self._console.is_interactive:
            live.start()
        try:
            yield wait
        finally:
            live.stop()

    def _tell_changes(self, jobs: list[Job], told: dict[str, object]) -> None:
        for job in sorted(jobs, key=lambda job: job.status == "active"):  # One job's end, then the next one's start.
            state = (job.status, job.process_count, job.progress // 50 if job.status == "active" else None)
            if told.get(job.id) != state:
                told[job.id] = state
                line = f"   {job.name:<15} {job.priority:<8} {job.status:<10} {job.progress:3.0f}%  {_remark(job)}"
                self.tell(line.rstrip())


def _table(jobs: list[Job]) -> Table:
    table = Table.grid(padding=(0, 1))
    for width in (2, 15, 7, 9, 14, 4, None):
        table.add_column(width=width)
    for job in jobs:
        bar = ProgressBar(completed=job.progress, width=14, complete_style="cyan", finished_style="green")
        table.add_row(
            "", job.name, str(job.priority), status_text(job.status), bar, f"{job.progress:3.0f}%", _remark(job)
        )
    return table


def _remark(job: Job) -> str:
    if job.status == "failed" and job.error:
        return job.error.type
    return f"attempt {job.process_count}" if job.process_count > 1 else ""
