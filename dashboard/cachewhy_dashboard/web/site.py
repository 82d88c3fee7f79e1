"""The dashboard's addresses."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.store.database import Database
from cachewhy_dashboard.views.alerts import alerts
from cachewhy_dashboard.views.call import call
from cachewhy_dashboard.views.compare import compare
from cachewhy_dashboard.views.conversation import conversation
from cachewhy_dashboard.views.conversations import conversations
from cachewhy_dashboard.views.finding import finding
from cachewhy_dashboard.views.findings import findings
from cachewhy_dashboard.views.overview import overview
from cachewhy_dashboard.views.plan import plan
from cachewhy_dashboard.views.search import search
from cachewhy_dashboard.views.sources import sources
from cachewhy_dashboard.web import alert_forms, assets, forms
from cachewhy_dashboard.web.pages import Pages
from cachewhy_dashboard.web.rendering import render

_MISTAKE = "This address has a mistake"


def install(app: FastAPI, database: Database, rules: Rules) -> None:
    app.state.database, app.state.rules = database, rules
    pages = Pages(app)
    pages.add("/", overview)
    pages.add("/findings", findings)
    pages.add("/findings/{id}", finding)
    pages.add("/plan", plan)
    pages.add("/sources", sources)
    pages.add("/compare", compare)
    pages.add("/conversations", conversations)
    # Names and conversation ids may hold slashes, so they travel in the query.
    pages.add("/conversation", conversation)
    pages.add("/calls/{id}", call)
    pages.add("/search", search)
    pages.add("/alerts", alerts)
    app.include_router(forms.router)
    app.include_router(alert_forms.router)
    assets.serve(app)
    app.exception_handler(HTTPException)(_refused)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(Exception)(_failed)


async def _refused(request: Request, error: HTTPException) -> Response:
    if not _wants_page(request):
        return await http_exception_handler(request, error)
    title = _MISTAKE if error.status_code == 422 else HTTPStatus(error.status_code).phrase
    reasons = [] if error.detail == title else [error.detail]
    return render(request, "error.html", error.status_code, title=title, reasons=reasons)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    if not _wants_page(request):
        return await request_validation_exception_handler(request, error)
    reasons = dict.fromkeys(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
    return render(request, "error.html", 422, title=_MISTAKE, reasons=reasons)


async def _failed(request: Request, _: Exception) -> Response:
    """The server still logs the error."""
    advice = "This is a fault in cachewhy: please report it, with the error in the collector's log."
    return await _refused(request, HTTPException(500, advice))


def _wants_page(request: Request) -> bool:
    return not request.url.path.startswith(("/api/", "/v1/", "/static/"))
