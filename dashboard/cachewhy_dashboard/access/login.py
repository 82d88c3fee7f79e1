"""The login page, which trades the admin token for a cookie."""

import re
import time
from urllib.parse import parse_qs

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from cachewhy_dashboard.access.gate import LOGIN
from cachewhy_dashboard.access.policy import Policy, Role
from cachewhy_dashboard.access.sessions import COOKIE, SESSION_SECONDS, Sessions
from cachewhy_dashboard.web.rendering import render

_MAX_FORM_BYTES = 4096
# Browsers read both //host and /\host as another site.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def router(policy: Policy, sessions: Sessions) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get(LOGIN)
    def form(request: Request) -> Response:
        return render(request, "login.html", refused=False) if policy.tokens else _onward(request)

    @routes.post(LOGIN)
    async def log_in(request: Request) -> Response:
        if policy.role_of(await _token(request)) is not Role.ADMIN:
            return render(request, "login.html", 401, refused=True)
        response = _onward(request)
        secure = "https" in (request.url.scheme, request.headers.get("origin", "")[:5])
        session = sessions.begin(time.time())
        response.set_cookie(COOKIE, session, SESSION_SECONDS, httponly=True, secure=secure)
        return response

    @routes.post("/logout")
    def log_out(request: Request) -> Response:
        if session := getattr(request.state, "session", None):
            sessions.end(session, time.time())
        response = RedirectResponse(LOGIN, 303)
        response.delete_cookie(COOKIE)
        return response

    return routes


async def _token(request: Request) -> str:
    """Read by hand, because FastAPI would take in a stranger's upload of any size first."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_FORM_BYTES:
            raise HTTPException(413, "That is too long to be the token.")
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()


def _onward(request: Request) -> RedirectResponse:
    wanted = request.query_params.get("next", "")
    return RedirectResponse(wanted if _OWN_PATH.fullmatch(wanted) else "/", 303)
