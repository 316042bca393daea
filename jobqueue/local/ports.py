"""Free ports on loopback."""

import errno
import secrets
import socket
import time

from jobqueue.runtime.clock import monotonic

LOOPBACK = "127.0.0.1"

# Below the range of outgoing connections, one of which could take a server's port while it restarts.
_PORTS = range(20_000, 32_000)


def free_port() -> int:
    while not is_free(port := secrets.choice(_PORTS)):
        pass
    return port


def comes_free(port: int, seconds: float = 2) -> bool:
    """A server that has just crashed holds its port for a moment longer."""
    deadline = monotonic() + seconds
    while not is_free(port):
        if monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
    return True
