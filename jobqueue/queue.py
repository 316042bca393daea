"""`Queue`: the public interface. The work is done in the layers below."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, overload

from jobqueue.client import adding, editing, scheduling
from jobqueue.client.events import Callback, EventStream, Listeners
from jobqueue.client.reading import Reader
from jobqueue.client.scheduling import KEEP
from jobqueue.client.shared import Shared, Stopping, backend_for, validate_both
from jobqueue.client.targets import NO_TARGET, Target, id_of, select
from jobqueue.maintenance.alone import LoneReviewer
from jobqueue.maintenance.reviewer import review
from jobqueue.model.document import CANCELLED, CREATED, TERMINATED, VISIBLE, Doc
from jobqueue.model.drafts import new_id
from jobqueue.model.durations import to_seconds
from jobqueue.model.errors import InvalidConfig, InvalidJob, JobNotFound
from jobqueue.model.filters import validate_filter
from jobqueue.model.job import Job, current_job, job_id
from jobqueue.model.options import positive, stored_options, text, validate, whole
from jobqueue.model.outcomes import Duration
from jobqueue.model.quoting import quote
from jobqueue.model.records import Activity, Lane, Limit, Schedule, ServerInfo, WorkerInfo
from jobqueue.model.ticks import Ticks
from jobqueue.runtime.tasks import spawn
from jobqueue.store import overview, queries, registry, schedules
from jobqueue.store.backend import Backend
from jobqueue.store.edits import Progress, remove
from jobqueue.store.settings import read_settings, write_setting
from jobqueue.task import SyncTask, Task, TaskDecorator
from jobqueue.telemetry import tracing
from jobqueue.worker.config import Handler, WorkerOptions, checked, configure, taking
from jobqueue.worker.routes import Around
from jobqueue.worker.worker import Worker

if TYPE_CHECKING:
    from jobqueue.sync import SyncQueue

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

PAGE_LIMIT = 100_000


def _call(
    method: Callable[Concatenate["Queue", P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["Queue", P], Coroutine[Any, Any, R]]:
    """Run a method outside the caller's context, once this queue's listeners can hear what it does."""

    @wraps(method)
    async def call(self: "Queue", /, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._listeners.callbacks:
            await self._listeners.ready()
        return await spawn(method(self, *args, **kwargs))

    return call


class Queue:
    """A named queue in a MongoDB database. Creating one does no I/O.

    `url` defaults to `JOBQUEUE_URL`, and then to the local server. `client` takes the application's
    PyMongo or Motor client instead. `job_options` are defaults for every job created here.
    """

    _job_type: type[Job] = Job

    def __init__(
        self,
        name: str = "default",
        url: str | None = None,
        *,
        client: Any = None,
        database: str | None = None,
        job_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._join(Shared(backend_for(name, url, client, database), validate_both(job_options, {})))

    @classmethod
    def _of(cls, shared: Shared) -> Self:
        queue = object.__new__(cls)
        queue._join(shared)
        return queue

    def _join(self, shared: Shared) -> None:
        self._shared = shared
        self._listeners = Listeners(lambda: shared.backend)
        self._cached_reader = Reader(shared.backend, self._job_type, shared.has_task)

    @property
    def _backend(self) -> Backend:
        return self._shared.backend

    @property
    def _reader(self) -> Reader:
        if self._cached_reader.backend is not self._shared.backend:
            self._cached_reader = Reader(self._shared.backend, self._job_type, self._shared.has_task)
        return self._cached_reader

    @property
    def name(self) -> str:
        return self._backend.name

    @cached_property
    def sync(self) -> "SyncQueue":
        """This queue, with methods that block."""
        from jobqueue.sync import SyncQueue

        return SyncQueue._of(self._shared)

    def sibling(self, name: str) -> "Queue":
        """Another queue in the same database."""
        return Queue._of(Shared(self._backend.sibling(name), {}))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Stop this queue's workers and release its connections. Using it again opens new ones."""
        await self.stop()
        if self._shared.workers and current_job() is not None:
            return  # From a handler. Its worker still needs the connections, and whoever started that closes them.
        await self._listeners.close()
        await self._backend.close()

    def __repr__(self) -> str:
        return f"<Queue {self.name!r}>"

    # Adding.

    def create_job(self, options: Mapping[str, Any] | None = None, /, **keywords: Any) -> Job:
        """Check the options and return an unsaved job."""
        return self._create(validate_both(options, keywords))

    def _create(self, own: Doc) -> Job:
        options = self._shared.options_for(own)
        doc = {**stored_options(options), "_id": new_id(), "status": CREATED}
        if options.get("depends_on"):
            doc["parents"] = [job_id(parent) for parent in options["depends_on"]]
        return self._job_type(doc, self._reader, options)

    async def add_job(self, job: Job, session: Any = None) -> Job:
        """Store a job and return it, or the job that holds its key. Safe to repeat after an error."""
        connection = self._shared.backend.connected()
        if connection is None or session is not None or self._listeners.callbacks or not adding.is_simple(job):
            return (await self.add_jobs([job], session))[0]
        self._check_ours(job)
        doc = adding.draft(job, connection.store.clock.now(), tracing.adding_span())
        return self._added(job, await connection.inserter.add(doc))

    async def add_jobs(self, jobs: Iterable[Job], session: Any = None) -> list[Job]:
        """Store jobs in order. All are checked before any is stored."""
        if not isinstance(jobs, Iterable):
            raise InvalidJob(f"add_jobs takes a list of jobs, not {quote(jobs)}")
        jobs = list(jobs)
        for job in jobs:
            self._check_ours(job)
        self._listeners.attach()
        if self._listeners.callbacks and any(getattr(job, "persistent", False) for job in jobs):
            await self._listeners.ready()
        docs = await spawn(adding.add(self._backend, jobs, session, tracing.adding_span()))
        return [self._added(job, doc) for job, doc in zip(jobs, docs, strict=True)]

    def _check_ours(self, job: object) -> None:
        """Another queue's workers have that queue's tasks, so here such a job would wait for ever."""
        if isinstance(job, Job) and (link := job._link) is not self._cached_reader and isinstance(link, Reader):
            theirs, ours = link.backend, self._backend
            elsewhere = (theirs.database or "jobqueue") != (
                ours.database or "jobqueue"
            ) and theirs.source == ours.source
            foreign = (theirs.name != ours.name or elsewhere) and job._options is not None
            if foreign and link.has_task(job.name) and not self._shared.has_task(job.name):
                raise InvalidJob(f"{job.name!r} is a task of the queue {theirs.name!r}, and this is another queue")

    def _added(self, job: Job, doc: Doc) -> Job:
        job._stored_as = doc["_id"]
        return self._job_type(doc, self._reader, job._options)

    # Reading.

    @_call
    async def get_job(self, id: Job | str) -> Job | None:
        return await self._reader.get(id_of(id))

    @_call
    async def find_jobs(self, /, limit: int = 100, after: Job | str | None = None, **filter: Any) -> list[Job]:
        """A page of jobs, newest first. `after` is the last job of the page before."""
        return await self._reader.page(validate_filter(filter), whole(limit, "limit", 1, PAGE_LIMIT), after)

    async def iter_jobs(self, **filter: Any) -> AsyncIterator[Job]:
        """Every matching job, newest first."""
        page = await self.find_jobs(**filter)
        while page:
            for job in page:
                yield job
            page = await self.find_jobs(after=page[-1], **filter)

    @_call
    async def count_jobs(self, /, *, at_most: int | None = None, **filter: Any) -> int:
        """`at_most` stops the count there, which bounds its time on a large queue."""
        most = None if at_most is None else whole(at_most, "at_most", 1)
        return await self._reader.count(validate_filter(filter), most)

    @_call
    async def count_by(self, /, field: str, **filter: Any) -> dict[str | None, int]:
        """Counts per `name`, `status`, `group` or `error` type, largest first."""
        return await self._reader.count_by(field, validate_filter(filter))

    async def summary(self) -> dict[str, int]:
        """Counts per status, and `total`."""
        found = await self.count_by("status")
        counts: dict[str, int] = {status: found.get(status, 0) for status in VISIBLE}
        return {**counts, "total": sum(counts.values())}

    @_call
    async def wait_job(self, job: Job | str, timeout: Duration | None = None) -> Job:
        """The job once it has finished. Raises `TimeoutError`, or `JobNotFound` if there is none."""
        return await self._reader.wait(id_of(job), None if timeout is None else to_seconds(timeout, "timeout"))

    @_call
    async def dependants(self, job: Job | str, limit: int = 100) -> list[Job]:
        """Jobs that name this one in `depends_on`."""
        store = await self._backend.store()
        return await self._reader.jobs(await queries.dependants(store, id_of(job), whole(limit, "limit", 1)))

    # Changing. The verbs take a job, an id, a list of them or a filter, and return how many changed.
    # `on_progress` is told that count after each batch.

    @_call
    async def update_job(self, /, job: Job | str, **options: Any) -> Job:
        """Edit a job that is not running, and return it."""
        if self._shared.registry.tasks and options.keys() & {"name", "data"}:
            await self._check_edit(id_of(job), options)
        changed = await editing.update(self._backend, {"ids": [id_of(job)]}, options, None)
        if (updated := await self._reader.get(id_of(job))) is None:
            raise JobNotFound(f"there is no job with the id {id_of(job)!r}")
        if not changed:
            raise InvalidJob(f"the job {updated.id} is running, so it cannot be edited")
        return updated

    async def _check_edit(self, job_id: str, options: Doc) -> None:
        if (job := await self._reader.get(job_id)) is not None:
            self._shared.check_arguments({**job._doc, **validate(options)})

    @_call
    async def update_jobs(self, /, filter: Target, *, on_progress: Progress | None = None, **options: Any) -> int:
        """Edit the selected jobs that are not running."""
        return await editing.update(self._backend, select(filter, {}), options, on_progress)

    @_call
    async def cancel_job(
        self,
        /,
        job: Target = NO_TARGET,
        reason: str | None = None,
        *,
        on_progress: Progress | None = None,
        **filter: Any,
    ) -> int:
        """End unfinished jobs as `cancelled`, and stop their handlers."""
        return await editing.end(self._backend, select(job, filter), CANCELLED, reason, on_progress)

    @_call
    async def terminate_job(
        self,
        /,
        job: Target = NO_TARGET,
        reason: str | None = None,
        *,
        on_progress: Progress | None = None,
        **filter: Any,
    ) -> int:
        """End unfinished jobs as `terminated`, and stop their handlers."""
        return await editing.end(self._backend, select(job, filter), TERMINATED, reason, on_progress)

    @_call
    async def reanimate_job(
        self,
        /,
        job: Target = NO_TARGET,
        *,
        spread: Duration | None = None,
        on_progress: Progress | None = None,
        **filter: Any,
    ) -> int:
        """Queue finished or failed jobs again. A filter without `status` takes only terminated ones."""
        return await editing.reanimate(self._backend, select(job, filter), spread, on_progress)

    @_call
    async def run_now(
        self,
        /,
        job: Target = NO_TARGET,
        *,
        spread: Duration | None = None,
        on_progress: Progress | None = None,
        **filter: Any,
    ) -> int:
        """Drop what is left of jobs' delays."""
        return await editing.run_now(self._backend, select(job, filter), spread, on_progress)

    @_call
    async def remove_job(
        self, /, job: Target = NO_TARGET, *, on_progress: Progress | None = None, **filter: Any
    ) -> int:
        """Delete jobs, and stop their handlers."""
        return await remove(self._backend, select(job, filter), on_progress)

    # The queue as a whole. `name` narrows a call to the jobs of one name.

    @_call
    async def pause(self, name: str | None = None) -> None:
        """Have every worker, present and future, start no more jobs."""
        await write_setting(await self._backend.store(), _scope(name), {"paused": True}, "paused")

    @_call
    async def resume(self, name: str | None = None) -> None:
        await write_setting(await self._backend.store(), _scope(name), {"paused": False}, "resumed")

    @_call
    async def paused(self) -> list[str | None]:
        """The paused names, with None for the whole queue."""
        return sorted((await read_settings(await self._backend.store())).paused, key=lambda name: name or "")

    @_call
    async def set_limit(
        self, name: str | None = None, *, concurrency: int | None = KEEP, rate: str | None = KEEP
    ) -> None:
        """Limit all workers together. A limit left out stays as it is, and None lifts it."""
        fields = scheduling.limit_fields(concurrency, rate)
        await write_setting(await self._backend.store(), _scope(name), fields)

    @_call
    async def limits(self) -> list[Limit]:
        settings = await read_settings(await self._backend.store())
        return sorted(settings.limits.values(), key=lambda limit: limit.name or "")

    @_call
    async def schedule(
        self,
        /,
        id: str,
        cron: str | None = None,
        *,
        every: Duration | None = None,
        tz: str = "UTC",
        catch_up: str = "once",
        overlap: bool = False,
        **job_options: Any,
    ) -> Schedule:
        """Store or update a schedule. Calling it again unchanged moves nothing."""
        options = self._shared.options_for({"name": text(id, "a schedule's id"), **validate(job_options)})
        self._shared.check_arguments(options)
        return await scheduling.save(self._backend, id, Ticks.parse(cron, every, tz), catch_up, overlap, options)

    @_call
    async def unschedule(self, id: str) -> bool:
        """Delete a schedule, leaving the jobs it has made. Returns whether there was one."""
        return await schedules.delete(await self._backend.store(), text(id, "a schedule's id"))

    @_call
    async def schedules(self) -> list[Schedule]:
        return [scheduling.describe(doc) for doc in await schedules.read_all(await self._backend.store())]

    @_call
    async def review(self) -> dict[str, int]:
        """One pass of the reviewer. Returns `stalled`, `terminated`, `expired`, `deleted` and `repaired`."""
        return await review(await self._backend.store(), audit=True)

    async def run_reviewer(self, *, interval: Duration = 5, lease: Duration = 15) -> None:
        """Run the reviewer alone, until SIGTERM, SIGINT or `stop`."""
        timing = checked("master_interval", interval), checked("lease", lease)
        await self._listeners.ready()
        self._shared.workers.add(reviewer := LoneReviewer(self._backend, *timing))
        try:
            await reviewer.run()
        finally:
            self._shared.workers.discard(reviewer)

    @_call
    async def drop(self) -> None:
        """Delete the queue with its jobs, schedules and limits. Its workers carry on with the empty one."""
        self._backend.hub.memory.clear()
        await (await self._backend.store()).drop()

    # What operators look at.

    @_call
    async def queues(self) -> list[str]:
        """The names of the queues in this database."""
        return await overview.queue_names(await self._backend.store())

    @_call
    async def workers(self) -> list[WorkerInfo]:
        """The workers and reviewers that have been heard from lately, on any host."""
        return await registry.workers(await self._backend.store())

    @_call
    async def lanes(self) -> list[Lane]:
        """One entry for each name and set of conditions that has a job ready."""
        return await overview.lanes(await self._backend.store())

    @_call
    async def held_groups(self, limit: int = 20) -> list[Job]:
        """Failed jobs that keep their group until their retry, while other jobs wait for it."""
        docs = await overview.held_groups(await self._backend.store(), whole(limit, "limit", 1, 1000))
        return await self._reader.jobs(docs)

    @_call
    async def activity(self, span: Duration = "1h", step: Duration = "1m") -> list[Activity]:
        """Attempts per `step`, a multiple of 10 s, over the last `span` of at most a day."""
        steps = max(round(positive(step, "step") / registry.ACTIVITY_STEP), 1)
        seconds = min(positive(span, "span"), registry.ACTIVITY_KEPT)
        return await registry.activity(await self._backend.store(), seconds, steps * registry.ACTIVITY_STEP)

    @_call
    async def server_info(self) -> ServerInfo:
        return await overview.server_info(await self._backend.store())

    # Events.

    def on(self, event: str, callback: Callback) -> Callable[[], None]:
        """Call `callback(event)`, plain or async, for each such event. Returns a function that stops it."""
        return self._listeners.add(text(event, "event"), callback)

    def events(self) -> EventStream:
        """Every event, for `async for`. Within `async with`, none from another process is missed at the start."""
        return EventStream(self._listeners)

    # Running jobs.

    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R]: ...

    @overload
    def task(self, /, **options: Any) -> TaskDecorator: ...

    def task(self, function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
        """Register a function as a task. Takes job options, `executor`, `concurrency` and the two hooks."""
        decorator = TaskDecorator(self, options)
        return decorator if function is None else decorator(function)

    def around(self, factory: F) -> F:
        """Wrap each attempt in the context manager `factory(job)`."""
        self._shared.registry.arounds.append(Around(factory))
        return factory

    def provide(self, condition: str, check: Callable[[], Any] | None = None, every: Duration = 5) -> None:
        """Say that this process has a condition, or has it while `check()` is true."""
        polled = None if check is None else (checked("check", check, taking()), positive(every, "every"))
        self._shared.conditions.put(text(condition, "condition"), check is None, polled)

    def withdraw(self, condition: str) -> None:
        self._shared.conditions.put(text(condition, "condition"), False)

    def worker(self, handler: Handler | None = None, **options: Unpack[WorkerOptions]) -> Worker:
        """A worker that runs in the background within `async with`, and leaves signals alone."""
        if isinstance(handler, Task | SyncTask):
            raise InvalidConfig(f"{handler.name} is a task, which needs no handler: call process() without it")
        shared, config = self._shared, configure(handler, options)
        return Worker(shared.backend, shared.registry, shared.conditions, config, shared.workers, self._listeners.ready)

    async def process(self, handler: Handler | None = None, **options: Unpack[WorkerOptions]) -> None:
        """Run jobs until SIGTERM, SIGINT or `stop`. `handler(job)` gets those that have no task here."""
        await self.worker(handler, **options).run()

    def stop(self, grace: Duration | None = None) -> Stopping:
        """Tell this queue's workers to stop, from any thread. Awaiting the result waits until they have."""
        workers = list(self._shared.workers)
        for worker in workers:
            worker.stop(grace)
        return Stopping(workers)


def _scope(name: str | None) -> str | None:
    return None if name is None else text(name, "name")
