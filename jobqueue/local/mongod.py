"""Runs one `mongod` process."""

import json
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from jobqueue.local.ports import LOOPBACK, comes_free, free_port, is_free
from jobqueue.model.errors import LocalServerError
from jobqueue.runtime.clock import monotonic

START_TIMEOUT = 120
STOP_TIMEOUT = 30


class Mongod:
    """A server on loopback, with its data and log in `folder`. It outlives this process unless stopped."""

    def __init__(
        self,
        program: Path,
        folder: Path,
        options: Sequence[str] = (),
        *,
        port: int | None = None,
        cache_gb: float = 0.25,
        on_launch: Callable[[int], None] | None = None,
    ) -> None:
        self.program = program
        self.folder = folder
        self.options = list(options)
        self.port = port or free_port()
        self.log = folder / "mongod.log"
        self.process: psutil.Process | None = None
        self._cache_gb = cache_gb
        self._on_launch = on_launch

    @classmethod
    def find(cls, folder: Path) -> "Mongod | None":
        """The server that runs in `folder`, whoever started it."""
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int((folder / "mongod.pid").read_text()))
            command = process.cmdline()
            # After a crash the file stays, and its pid may have gone to another program.
            if folder.samefile(Path(command[command.index("--dbpath") + 1]).parent):
                found = cls(Path(command[0]), folder, port=int(command[command.index("--port") + 1]))
                found.process = process
                return found
        return None

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def running(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            if self.process and self.process.is_running():
                # The main thread shows as a zombie while the others still hold the port and the files.
                return self.process.status() != psutil.STATUS_ZOMBIE or self.process.num_threads() > 1
        return False

    def start(self, *, may_move: bool = False) -> None:
        """Launch it and wait until it listens. With `may_move`, a taken port is swapped for a free one."""
        while True:
            if may_move and not comes_free(self.port):
                self.port = free_port()
            self.launch()
            try:
                return self.wait_until_listening()
            except LocalServerError:
                self.kill()
                if not may_move or is_free(self.port):
                    raise

    def launch(self) -> None:
        (self.folder / "data").mkdir(parents=True, exist_ok=True)
        if self.log.exists():
            self.log.replace(self.folder / "mongod.previous.log")
        with self.log.open("wb") as log:
            # A session of its own keeps the terminal's Ctrl-C and hang-up away from it.
            child = subprocess.Popen(
                self.command(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        # MongoDB records its pid too, but late enough for a killed starter to leave an unknown server.
        (self.folder / "mongod.pid").write_text(str(child.pid))
        if self._on_launch:
            self._on_launch(child.pid)
        self.process = psutil.Process(child.pid)
        threading.Thread(target=child.wait, name="jobqueue-mongod-reaper", daemon=True).start()

    def command(self) -> list[str]:
        network = ["--bind_ip", LOOPBACK, "--port", str(self.port), "--nounixsocket"]
        return [str(self.program), *network, *self.server_options(), *self.options]

    def server_options(self) -> list[str]:
        return [
            *("--dbpath", str(self.folder / "data")),
            *("--wiredTigerCacheSizeGB", str(self._cache_gb)),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
            # By default a stopping server lingers for 15 s so that clients can move to another member.
            *("--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0"),
        ]

    def wait_until_listening(self) -> None:
        deadline = monotonic() + START_TIMEOUT
        while not self._listens():
            if not self.running:
                raise LocalServerError(f"MongoDB stopped while starting: {self._complaint()} See {self.log}")
            if monotonic() > deadline:
                raise LocalServerError(f"MongoDB did not start within {START_TIMEOUT} s. See {self.log}")
            time.sleep(0.05)

    def stop(self) -> None:
        """Shut it down cleanly, or kill it if that takes too long; its journal covers the difference."""
        if self.process:
            with suppress(psutil.NoSuchProcess):
                self.process.terminate()
                self.process.resume()
        if not self._ends_within(STOP_TIMEOUT):
            self.kill()

    def kill(self) -> None:
        if self.process:
            with suppress(psutil.NoSuchProcess):
                self.process.kill()
        if not self._ends_within(STOP_TIMEOUT):
            raise LocalServerError(f"MongoDB on {self.address} did not end when killed.")

    def _ends_within(self, seconds: float) -> bool:
        deadline = monotonic() + seconds
        while self.running and monotonic() < deadline:
            time.sleep(0.02)
        return not self.running

    def _listens(self) -> bool:
        # Asking the process, since a connection could be answered by whatever else took the port.
        with suppress(psutil.Error, OSError):
            sockets = self.process.net_connections("tcp4") if self.process else []
            return any(each.status == psutil.CONN_LISTEN for each in sockets)
        return False

    def _complaint(self) -> str:
        """The log's first error. Lines that are not JSON come from the loader or the option parser."""
        for line in self.log.read_text(errors="replace").splitlines():
            try:
                entry = json.loads(line)
            except ValueError:
                return f"{line[:300]}."
            if entry.get("s") in ("E", "F"):
                return f"{entry.get('msg')} {entry.get('attr', '')}"[:300].strip() + "."
        return "it logged no error."
