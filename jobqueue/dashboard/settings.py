"""The requests that pause, resume and limit."""

from typing import Any

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from jobqueue import Limit
from jobqueue.admin.names import name_meant, unused_warning
from jobqueue.dashboard.board import board_of
from jobqueue.dashboard.forms import read_form, see
from jobqueue.dashboard.operations import log
from jobqueue.dashboard.view import View

_FIELDS = ("concurrency", "rate")


async def pause(request: Request) -> Response:
    form, view = await _open(request)
    name = await name_meant(view.queue, form.get("name") or None)
    await view.queue.pause(name)
    view.operations.warn(await unused_warning(view.queue, name))
    return _changed(request, view, form, "paused", name)


async def resume(request: Request) -> Response:
    form, view = await _open(request)
    name = await name_meant(view.queue, form.get("name") or None, set_already=True)
    await view.queue.resume(name)
    return _changed(request, view, form, "resumed", name)


async def limit(request: Request) -> Response:
    """Saves the fields that differ from what the form showed in them. A field that was emptied lifts its limit."""
    form, view = await _open(request)
    shown = {field: form[f"shown_{field}"] for field in _FIELDS if f"shown_{field}" in form}
    typed = {field: form[field].strip() for field in _FIELDS if field in form}
    name = await name_meant(view.queue, form.get("name") or None, set_already=bool(shown))
    # The form for another name does not show what is set, so a blank there says nothing.
    edits = {
        field: text for field, text in typed.items() if text != shown.get(field, "" if "keep_blank" in form else None)
    }
    if not edits:
        view.operations.warn("No limit was changed, so nothing was saved.")
        return see(request, view, "workers")
    stored = next((each for each in await view.queue.limits() if each.name == name), Limit(name))
    for field in edits.keys() & shown.keys():
        if (now := str(getattr(stored, field) or "")) not in (shown[field], edits[field]):
            view.cache.clear()
            raise HTTPException(409, f"The {field} limit was changed to {now or 'none'} meanwhile. Nothing was saved.")
    given: dict[str, Any] = {field: text or None for field, text in edits.items()}
    if (concurrency := given.get("concurrency")) and concurrency.isdecimal() and len(concurrency) < 20:
        given["concurrency"] = int(concurrency)  # The queue refuses any other text in its own words.
    await view.queue.set_limit(name, **given)
    if any(given.values()):
        view.operations.warn(await unused_warning(view.queue, name))
    return _changed(request, view, form, f"set {given} on", name)


async def _open(request: Request) -> tuple[QueryParams, View]:
    form = await read_form(request)
    _, view = await board_of(request).open(request)
    return form, view


def _changed(request: Request, view: View, form: QueryParams, what: str, name: str | None) -> Response:
    view.cache.clear()
    log.info("queue %r: %s %s", view.name, what, "the whole queue" if name is None else repr(name))
    return see(request, view) if form.get("back") == "queue" else see(request, view, "workers")
