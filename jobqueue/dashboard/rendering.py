"""Templates into responses. Everything that a template prints is escaped."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from jobqueue import InvalidJob, JobNotFound, QueueUnavailable
from jobqueue.dashboard import charts, diagnosis, display, filters, jobs, verbs
from jobqueue.dashboard.board import Visit
from jobqueue.dashboard.paths import Paths, prefix_of
from jobqueue.dashboard.view import COUNT_BOUND, PAGE, View
from jobqueue.model.wording import counted

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("jobqueue.dashboard"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    number=display.number,
    counted=counted,
    duration=display.duration,
    relative=display.relative,
    cut=display.cut,
    seen=verbs.seen_field,
)
_templates.globals.update(
    COUNT_BOUND=COUNT_BOUND,
    FAILURES=filters.FAILURES,
    LABELS=filters.LABELS,
    LATE=diagnosis.LATE,
    LISTS=filters.LISTS,
    PAGE=PAGE,
    RELATIVES=jobs.RELATIVES,
    SPANS=charts.SPANS,
    STATUSES=filters.STATUSES,
    VERBS=verbs.VERBS,
)

_STATUSES = {InvalidJob: 400, JobNotFound: 404, QueueUnavailable: 503}
_TITLES = {
    400: "That did not work",
    401: "Sign in",
    403: "Refused",
    404: "Not found",
    409: "It has changed",
    502: "The database cannot be used",
    503: "The database cannot be reached",
}


def load_templates() -> None:
    """Compile them now, to spare the first visitor."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(
    request: Request,
    template: str,
    visit: Visit | None = None,
    view: View | None = None,
    *,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    **values: Any,
) -> Response:
    prefix = prefix_of(request)
    page = _templates.get_template(template).render(
        prefix=prefix,
        url=Paths(prefix),
        writable=not request.app.state.read_only,
        names=visit.names if visit else [],
        now=visit and visit.now,
        queue=view and view.name,
        notices=view.operations.news() if view else [],
        status=status,
        **values,
    )
    return HTMLResponse(page.encode(errors="backslashreplace"), status, headers)  # Data may hold lone surrogates.


async def error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    else:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 502)
        message, headers = str(error), None
    title = _TITLES.get(status) or HTTPStatus(status).phrase
    retries = status >= 500 and request.method == "GET"
    return render(request, "error.html", status=status, headers=headers, title=title, message=message, retries=retries)
