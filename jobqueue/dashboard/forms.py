"""Reading a posted form, and sending the browser on afterwards."""

from typing import Any

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from jobqueue.dashboard.paths import Paths, prefix_of
from jobqueue.dashboard.view import View

_BODY_LIMIT = 64 * 1024


def see(request: Request, view: View, /, *parts: str, **query: Any) -> Response:
    return RedirectResponse(Paths(prefix_of(request))(view.name, *parts, **query), 303)


async def read_form(request: Request) -> QueryParams:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _BODY_LIMIT:
            raise HTTPException(413, f"A form may hold at most {_BODY_LIMIT // 1024} KiB.")
    # Read as a form, JSON would name no job name, and so pause the whole queue.
    if body and not request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        raise HTTPException(415, "Send a form, as application/x-www-form-urlencoded.")
    return QueryParams(body.decode(errors="replace"))
