"""Storing a file's jobs so that an add that stops midway says where, and can go on without doubling any."""

import re
import secrets
import signal
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import jobqueue
from jobqueue.cli.errors import Failure
from jobqueue.cli.output import complain, note, progress_bar
from jobqueue.model.wording import counted

_BATCH = 1000
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_TOKEN = re.compile(r"([0-9a-f]{16})-([0-9a-f]{8})-([0-9]{1,10})")


@dataclass(frozen=True)
class Checkpoint:
    """How many of a file's jobs are stored. Their ids are `run` and their position, so sending one again is safe."""

    run: str
    checksum: str
    done: int = 0

    @classmethod
    def of(cls, content: bytes, token: str | None) -> Self:
        checksum = f"{zlib.crc32(content):08x}"
        if token is None:
            return cls(f"{int(time.time()):08x}{secrets.token_hex(4)}", checksum)  # Time first, as in every id.
        if not (found := _TOKEN.fullmatch(token.strip())) or found[2] != checksum:
            raise Failure("--resume takes what a stopped add of this very file printed; nothing was added")
        return cls(found[1], checksum, int(found[3]))

    def __str__(self) -> str:
        return f"{self.run}-{self.checksum}-{self.done}"


def store(
    queue: "jobqueue.SyncQueue", jobs: list["jobqueue.Job"], lines: list[int], start: Checkpoint
) -> list["jobqueue.SyncJob"]:
    """Stores the jobs from `start` on. `lines` says where in the file each job begins."""
    for position, job in enumerate(jobs):
        job._doc["_id"] = f"{start.run}{position:08x}"
    stored: list[jobqueue.SyncJob] = []
    done, sent = start.done, start.done

    def standing() -> str:
        said = f"added the first {done:,} of {counted(len(jobs))}, those before line {lines[done]}"
        if sent > done:
            said += f", and perhaps some up to line {lines[sent - 1]}"
        return f"{said}. To add the rest and none twice, repeat the command with --resume {replace(start, done=done)}"

    if len(jobs) - done > _BATCH:  # A kill or a lost terminal leaves no chance to say so later.
        note(f"If this is cut short, repeat the command with --resume {start}")
    try:
        with _held_signals() as signals, progress_bar("Adding", len(jobs)) as advance:
            while done < len(jobs):
                if signals:
                    raise KeyboardInterrupt
                sent = min(done + _BATCH, len(jobs))
                stored += queue.add_jobs(jobs[done:sent])
                done = sent
                advance(done)
    except jobqueue.JobQueueError as error:
        raise Failure(f"{str(error).removesuffix('.')}; {standing()}") from None
    except KeyboardInterrupt:
        if done < len(jobs):
            complain(f"interrupted; {standing()}")
            raise
    return stored


@contextmanager
def _held_signals() -> Iterator[list[int]]:
    """The first signal is only noted, so that the batch under way gets its answer. A second one interrupts."""
    received: list[int] = []

    def hold(number: int, _: object) -> None:
        received.append(number)
        if len(received) > 1:
            raise KeyboardInterrupt

    before = {
        number: signal.signal(number, hold) for number in _STOPS if signal.getsignal(number) is not signal.SIG_IGN
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
