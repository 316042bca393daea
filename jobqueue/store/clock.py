"""The database's time, carried forward on the monotonic clock so that the host's own time does not matter."""

import math
import time

from jobqueue.model.document import Doc
from jobqueue.runtime.clock import monotonic

_TRUSTED_FOR = 60.0


def _deadline_by(date: object) -> Doc:
    return {"$expr": {"$lte": ["$at", {"$divide": [{"$toLong": date}, 1000]}]}}


# For a write that cannot be undone: the server checks for itself that the job's deadline has come.
DEADLINE_HAS_PASSED = _deadline_by("$$NOW")
# mongos gives an update its own `$$NOW`. If that is behind, the cluster's time, which no router advances, stands in.
_DEADLINE_BEHIND_MONGOS = _deadline_by({"$max": ["$$NOW", {"$toDate": "$$CLUSTER_TIME"}]})


class Clock:
    """The clock of the server that holds the queue: behind mongos the shard's, not the router's."""

    def __init__(self) -> None:
        self.is_routed = False
        self._offset = -math.inf
        self._read_at = (-math.inf, -math.inf)

    @property
    def deadline_has_passed(self) -> Doc:
        """`DEADLINE_HAS_PASSED`, in the form that suits this server."""
        return _DEADLINE_BEHIND_MONGOS if self.is_routed else DEADLINE_HAS_PASSED

    def now(self) -> float:
        """Never ahead of the database, so that nothing falls due early."""
        return monotonic() + self._offset

    @property
    def stale(self) -> bool:
        # The wall clock is asked too, as the monotonic one stands still while a host sleeps.
        read_at, wall = self._read_at
        return monotonic() - read_at > _TRUSTED_FOR or abs(time.time() - wall) > _TRUSTED_FOR

    def observe(self, server_time: float, asked: float, answered: float) -> None:
        """Keep the estimate if a reading between these two monotonic instants agrees with it."""
        least, most = server_time - answered, server_time + 0.001 - asked
        if not least <= self._offset <= most:
            self._offset = least
        self._read_at = (answered, time.time())

    def distrust(self) -> None:
        """Have the time read again before it is next used."""
        self._read_at = (-math.inf, -math.inf)
