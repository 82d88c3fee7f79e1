"""Stands in front of every route, so that a new one is closed until it is listed here."""

import time
from urllib.parse import urlencode, urlsplit

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from cachewhy_dashboard.access.policy import ADMIN_TOKEN, ALLOWED_HOSTS, INGEST_TOKEN, Policy, Role

COOKIE = "cachewhy_session"
LOGIN, STATIC, INGEST = "/login", "/static/", "/v1/"
HEALTH = ("/healthz", "/readyz")
_ADDED_BY_PROXIES = ("forwarded", "x-forwarded-for", "x-real-ip")


class Gate:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app = app
        self._policy = policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        policy, path = self._policy, request.scope["path"]
        if path in HEALTH:
            return None
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        role = policy.role_of(token.strip()) if scheme.lower() == "bearer" else None
        # A browser never adds a bearer token by itself, so one that is right needs no more proof.
        if role is None and (refusal := self._foreign(request)):
            return refusal
        if not policy.tokens or path == LOGIN or path.startswith(STATIC):
            return None
        if role is None and policy.is_session(request.cookies.get(COOKIE, ""), time.time()):
            role = Role.ADMIN
        needed = Role.INGEST if path.startswith(INGEST) else Role.ADMIN
        if role is None:
            return _log_in(request, needed)
        return None if role is needed else PlainTextResponse(_needs(needed), 403)

    def _foreign(self, request: Request) -> Response | None:
        if self._policy.refuses_proxies and any(h in request.headers for h in _ADDED_BY_PROXIES):
            advice = (
                f"Behind a proxy this server needs tokens: set {INGEST_TOKEN} and {ADMIN_TOKEN}."
            )
            return PlainTextResponse(advice, 403)
        if not self._policy.answers_to(request.headers.get("host", "")):
            advice = f"This server does not answer to that name: add it to {ALLOWED_HOSTS}."
            return PlainTextResponse(advice, 403)
        if request.method not in ("GET", "HEAD") and _is_cross_site(request):
            return PlainTextResponse("This can be sent only from the dashboard itself.", 403)
        return None


def _is_cross_site(request: Request) -> bool:
    """A browser sends one of these headers with every POST. A script sends neither."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        return site not in ("same-origin", "none")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _log_in(request: Request, needed: Role) -> Response:
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        url = urlsplit(str(request.url))
        wanted = f"{url.path}?{url.query}".removesuffix("?")
        return RedirectResponse(f"{LOGIN}?{urlencode({'next': wanted})}", 303)
    return PlainTextResponse(_needs(needed), 401, {"www-authenticate": "Bearer"})


def _needs(role: Role) -> str:
    return f"This needs the {role} token, as Authorization: Bearer."
