"""The request that changes jobs, and the page that asks first."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from jobqueue import InvalidJob, Queue
from jobqueue.admin.change import Change
from jobqueue.admin.snapshot import Snapshot
from jobqueue.admin.states import Seen, states_by_id
from jobqueue.dashboard.board import board_of
from jobqueue.dashboard.filters import FAILURES, instant
from jobqueue.dashboard.forms import read_form, see
from jobqueue.dashboard.jobs import row_of
from jobqueue.dashboard.rendering import render
from jobqueue.dashboard.verbs import Order

# The spread that is offered first starts about ten jobs a second.
_SPREADS = {"": 100, "1m": 600, "5m": 3_000, "15m": 9_000, "1h": 50_000, "6h": 250_000, "24h": float("inf")}


async def confirm(request: Request) -> Response:
    """What a verb would touch, counted afresh and exactly. The form that it gives can touch nothing else."""
    if request.app.state.read_only:
        raise HTTPException(403, "This dashboard is read-only.")
    visit, view = await board_of(request).open(request)
    order, queue = Order.of(request.query_params), view.queue
    errors: dict[str | None, int] = {}
    if order.ids:
        picked = await _picked(queue, order)
        change = Change(order.verb.command, Snapshot.of(picked))
        listed = [seen for seen in await change.still_as_seen(queue, picked) if seen.status in order.verb.statuses]
        count, digest, remark = len(listed), "", change.remark
    else:
        wanted = order.arguments(visit.now)
        snapshot = await Snapshot.take(queue, wanted)
        view.questions.keep(snapshot)
        if set(order.reach.statuses) <= set(FAILURES):
            errors = await queue.count_by("error", **wanted)
        listed, count, digest, remark = snapshot.newest, snapshot.count, snapshot.digest, ""
    jobs = await asyncio.gather(*(queue.get_job(seen.id) for seen in listed))
    return render(
        request,
        "confirm.html",
        visit,
        view,
        order=order,
        count=count,
        digest=digest,
        remark=remark,
        listed=listed,
        sample=[row_of(job) for job in jobs if job],
        errors=errors,
        spreads=list(_SPREADS),
        spread=next(text for text, most in _SPREADS.items() if count <= most),
        back=request.query_params.get("back", ""),
        again="again" in request.query_params,
    )


async def apply(request: Request) -> Response:
    form = await read_form(request)
    visit, view = await board_of(request).open(request)
    order = Order.of(form)
    if order.ids:
        snapshot = Snapshot.of(await _picked(view.queue, order))
    elif form.get("as_of") and form.get("digest"):
        wanted = order.arguments(instant(form["as_of"], "as_of", visit.now))
        if (asked := await view.questions.recall(form["digest"], wanted)) is None:
            return see(request, view, "confirm", verb=order.verb.key, scope="filter", again=1, **order.filter.query)
        snapshot = asked
    else:
        raise InvalidJob("A verb on a whole filter must be confirmed first.")
    option = order.verb.option
    options = {option: form[option]} if option and form.get(option) else {}
    await view.operations.start(order.verb, Change(order.verb.command, snapshot, options))
    if form.get("back") == "job" and order.ids and order.verb.key != "remove":
        return see(request, view, "jobs", order.ids[0])
    return see(request, view, "jobs", **order.filter.query)


async def _picked(queue: Queue, order: Order) -> list[Seen]:
    """The jobs as their page showed them. One that no page showed, as in a typed address, is taken as it stands."""
    states = order.seen
    if unseen := [job_id for job_id in order.ids if job_id not in states]:
        states = states | await states_by_id(queue, {}, unseen)
    return [states[job_id] for job_id in order.ids if job_id in states]
