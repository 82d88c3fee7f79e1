"""Stands in front of every route, so that a new one is closed until it is listed here."""

import re
import time
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from cachewhy_collector.ingest.refusal import Refusal
from cachewhy_collector.store.database import Unavailable
from cachewhy_dashboard.access.policy import ALLOWED_HOSTS, BEHIND_PROXY, Policy, Role
from cachewhy_dashboard.access.senders import Senders
from cachewhy_dashboard.access.sessions import COOKIE, Sessions

LOGIN, STATIC, INGEST = "/login", "/static/", "/v1/"
HEALTH = ("/healthz", "/readyz")
_ORIGIN = re.compile(r"^\w+://[^/]*")


class Gate:
    def __init__(self, app: ASGIApp, policy: Policy, sessions: Sessions) -> None:
        self._app = app
        self._sessions = sessions
        self._policy = policy
        self._senders = Senders(policy)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        policy, path = self._policy, request.scope["path"]
        if path in HEALTH:
            return None
        if path.startswith(INGEST):
            return self._of_sender(request)
        role = policy.bearer(request.headers)
        # A browser never adds a bearer token by itself, so one that is right needs no more proof.
        if role is None and (refusal := self._foreign(request)):
            return refusal
        if not policy.tokens or path == LOGIN or path.startswith(STATIC):
            return None
        if role is None:
            return await self._of_browser(request)
        return None if role is Role.ADMIN else _refuse(403, Role.ADMIN.needed)

    async def _of_browser(self, request: Request) -> Response | None:
        cookie = request.cookies.get(COOKIE, "")
        try:
            if not await run_in_threadpool(self._sessions.is_open, cookie, time.time()):
                return _log_in(request)
        except Unavailable:
            return _refuse(503, "The database is unavailable.")
        request.state.session = cookie
        return None

    def _of_sender(self, request: Request) -> Response | None:
        host = request.client.host if request.client else "an unknown address"
        try:
            self._senders.admit(request.headers, f"{host} over HTTP")
        except Refusal as refusal:
            return _refuse(refusal.status, str(refusal))
        return None if self._policy.tokens else self._foreign(request)

    def _foreign(self, request: Request) -> Response | None:
        if self._policy.refuses_proxy(request.headers):
            return _refuse(403, BEHIND_PROXY)
        if not self._policy.answers_to(request.headers.get("host", "")):
            advice = f"This server does not answer to that name: add it to {ALLOWED_HOSTS}."
            return _refuse(403, advice)
        if request.method not in ("GET", "HEAD") and _is_cross_site(request):
            return _refuse(403, "This can be sent only from the dashboard itself.")
        return None


def _is_cross_site(request: Request) -> bool:
    """A browser sends one of these headers with every POST. A script sends neither."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        return site not in ("same-origin", "none")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _log_in(request: Request) -> Response:
    if "text/html" not in request.headers.get("accept", ""):
        return _refuse(401, Role.ADMIN.needed)
    # A form is not sent again, so the login leads back to the page that has it.
    page = str(request.url) if request.method == "GET" else request.headers.get("referer", "")
    return RedirectResponse(f"{LOGIN}?{urlencode({'next': _ORIGIN.sub('', page)})}", 303)


def _refuse(status: int, advice: str) -> Response:
    return PlainTextResponse(
        advice, status, {"www-authenticate": "Bearer"} if status == 401 else {}
    )
