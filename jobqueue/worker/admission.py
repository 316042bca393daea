"""Which ready jobs this worker may start: its names, conditions and tasks' concurrency, then the shared limits."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from jobqueue.model.document import Doc, is_suspect_lane, split_lane
from jobqueue.model.durations import to_rate
from jobqueue.model.settings import Settings
from jobqueue.runtime.clock import monotonic
from jobqueue.store import limits
from jobqueue.store.store import Store
from jobqueue.worker.abandoned import AbandonedWork
from jobqueue.worker.conditions import Conditions
from jobqueue.worker.quarantine import quarantine
from jobqueue.worker.routes import Routes

_LOOK_AGAIN = 0.25

_split = lru_cache(maxsize=4096)(split_lane)


@dataclass(slots=True)
class Admitted:
    docs: list[Doc]
    seats: dict[str, list[str]] = field(default_factory=dict)
    grants: list[limits.Grant] = field(default_factory=list)


def _name(doc: Doc) -> str | None:
    return _split(doc["lane"])[0]


def _within(docs: list[Doc], room: dict[str | None, int], scopes: Callable[[Doc], list[str | None]]) -> list[Doc]:
    """The jobs, in order, for which each of their scopes has room."""
    kept, left = [], dict(room)
    for doc in docs:
        bounded = [scope for scope in scopes(doc) if scope in left]
        if all(left[scope] > 0 for scope in bounded):
            kept.append(doc)
            for scope in bounded:
                left[scope] -= 1
    return kept


def _scopes(doc: Doc) -> list[str | None]:
    return [None] if (name := _name(doc)) is None else [None, name]


class Admission:
    def __init__(
        self,
        store: Store,
        routes: Routes,
        conditions: Conditions,
        running: Counter[str | None],
        abandoned: AbandonedWork,
    ) -> None:
        self._abandoned = abandoned
        self.settings = Settings()
        self._store = store
        self._routes = routes
        self._conditions = conditions
        self._running = running
        self._no_seat: dict[str | None, float] = {}  # By scope, until when not to try again.
        self._no_permit: dict[str | None, float] = {}

    def update(self, settings: Settings) -> None:
        if settings != self.settings:
            self.settings = settings
            self._no_seat.clear()
            self._no_permit.clear()

    def seat_freed(self) -> None:
        self._no_seat.clear()

    def next_try(self) -> float:
        """Seconds until a limit that is holding jobs back is worth another look."""
        now = monotonic()
        return min((*self._no_seat.values(), *self._no_permit.values()), default=math.inf) - now

    def forget_lapsed(self) -> None:
        now = monotonic()
        for held in (self._no_seat, self._no_permit):
            for scope in [scope for scope, until in held.items() if until <= now]:
                del held[scope]

    def accepts_locally(self, lane: str) -> bool:
        name, conditions = _split(lane)
        route = self._routes.get(name)
        return (
            route is not None
            and not self.settings.pauses(name)
            and self._conditions.present.issuperset(conditions)
            and not (route.concurrency and self._running[name] >= route.concurrency)
            and not (self._abandoned.is_at_cap() and (route.needs_thread or self._abandoned.has(name)))
        )

    def accepts_hooks(self) -> bool:
        return not self._abandoned.is_at_cap()

    def accepts(self, lane: str) -> bool:
        return self._allows(lane) and (not is_suspect_lane(lane) or quarantine.has_room())

    def _allows(self, lane: str) -> bool:
        held = (self._no_seat or self._no_permit) and {*self._no_seat, *self._no_permit}
        return self.accepts_locally(lane) and not (held and held & {None, _split(lane)[0]})

    def is_unlimited(self, lane: str) -> bool:
        """Whether any number of the lane's jobs may start."""
        route = self._routes.get(name := _split(lane)[0])
        if is_suspect_lane(lane):
            return False
        return self.accepts(lane) and not (route and route.concurrency) and not self.settings.limits_on(name)

    async def admit(self, docs: list[Doc], start_by: float) -> Admitted:
        """A suspect among the jobs has its place in the quarantine already."""
        lanes = {doc["lane"] for doc in docs}
        if refused := {lane for lane in lanes if not self._allows(lane)}:  # Since the scan began.
            docs = [doc for doc in docs if doc["lane"] not in refused]
        names = {_split(lane)[0] for lane in lanes - refused}
        routes = {name: self._routes.get(name) for name in names}
        if room := {n: r.concurrency - self._running[n] for n, r in routes.items() if r and r.concurrency}:
            docs = _within(docs, room, lambda doc: [_name(doc)])
        admitted = Admitted(docs)
        if self.settings.limits and docs:
            await self._apply_limits(admitted, names, start_by)
        return admitted

    async def confirm(self, admitted: Admitted, started: list[Doc]) -> None:
        for grant in admitted.grants:
            await limits.settle_grant(self._store, grant, sum(grant.name in _scopes(doc) for doc in started))

    async def _apply_limits(self, admitted: Admitted, names: set[str | None], start_by: float) -> None:
        store, docs = self._store, admitted.docs
        # A name's own limit comes first, so that the queue's permits are not taken for jobs that it stops.
        applying = sorted({each for name in names for each in self.settings.limits_on(name)}, key=lambda e: not e.name)
        seats: dict[str | None, list[str]] = {}
        if seated := {limit.name: limit.concurrency for limit in applying if limit.concurrency is not None}:
            taken = await limits.Seats.read(store, list(seated))
            seats = {scope: taken.free(scope, most, len(docs)) for scope, most in seated.items()}
            docs = _within(docs, {scope: len(free) for scope, free in seats.items()}, _scopes)
        for limit in applying:
            if limit.rate is not None and (count := sum(limit.name in _scopes(doc) for doc in docs)):
                grant = await limits.reserve(store, limit.name, to_rate(limit.rate), count, start_by)
                if grant.count:
                    admitted.grants.append(grant)
                if grant.count < count:
                    wait = min(grant.next_free - store.clock.now(), 5)
                    self._no_permit[limit.name] = monotonic() + max(wait, 0.005)
                docs = _within(docs, {limit.name: grant.count}, _scopes)
        for scope, free in seats.items():
            if len(free) < len(admitted.docs) and len(free) == sum(scope in _scopes(doc) for doc in docs):
                self._no_seat[scope] = monotonic() + _LOOK_AGAIN
        admitted.docs = docs
        for doc in docs:
            if mine := [seats[scope].pop(0) for scope in _scopes(doc) if scope in seats]:
                admitted.seats[doc["_id"]] = mine
