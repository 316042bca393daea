"""The `on_cancel` hooks that this worker has: telling the queue of them, and finding the jobs that they are owed."""

import time

from jobqueue.model.document import Doc
from jobqueue.model.hooks import ANY_NAME
from jobqueue.runtime.clock import monotonic
from jobqueue.store import hooks
from jobqueue.store.store import Store
from jobqueue.worker.routes import Routes


class CancelHooks:
    def __init__(self, store: Store, routes: Routes) -> None:
        self._store = store
        self._routes = routes
        self._registered: dict[str, float] = {}

    def forget(self) -> None:
        """The queue may have been dropped."""
        self._registered = {}

    async def register(self) -> None:
        declared = self._routes.hooks()
        if declared != self._registered:
            ages = {name: monotonic() - instant for name, instant in declared.items()}
            in_memory = self._store.hub.memory.hooks_known_since
            for name, age in ages.items():
                in_memory.setdefault(name, time.time() - age)
            await hooks.register(self._store, {name: self._store.clock.now() - age for name, age in ages.items()})
            self._registered = declared

    async def next(self, most: int, with_suspects: bool) -> tuple[list[Doc], bool]:
        """Jobs whose hook can run now, and whether to look again at once."""
        await self.register()
        if not (names := self._registered):
            return [], False
        lanes: Doc = {"$type": "string"} if ANY_NAME in names else {"$in": list(names)}
        return await hooks.next_owed(self._store, lanes, most, with_suspects)
