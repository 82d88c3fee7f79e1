"""What a browser may change about alerts."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Request
from fastapi.responses import RedirectResponse

from cachewhy_collector.alerts.delivery import mutes
from cachewhy_dashboard.web.rendering import Links

router = APIRouter(tags=["forms"])

_HOURS = {"1h": 1, "4h": 4, "24h": 24, "7d": 7 * 24}
Duration = Literal["1h", "4h", "24h", "7d", "recovery"]


@router.post("/alerts/{id}/mute", status_code=303, summary="Hold back an alert's messages")
def mute(request: Request, id: str, duration: Annotated[Duration, Form()]) -> RedirectResponse:
    now = request.app.state.alerter.clock()
    until = now + _HOURS[duration] * 3600 if duration in _HOURS else None
    with request.app.state.database.write() as connection:
        return _back(request, found=mutes.mute(connection, id, until))


@router.post("/alerts/{id}/unmute", status_code=303, summary="End an alert's mute")
def unmute(request: Request, id: str) -> RedirectResponse:
    with request.app.state.database.write() as connection:
        return _back(request, found=mutes.unmute(connection, id))


@router.post("/alerts/test", status_code=303, summary="Send a test message to every channel")
def send_test(request: Request) -> RedirectResponse:
    request.app.state.alerter.send_test()
    return _back(request)


def _back(request: Request, *, found: bool = True) -> RedirectResponse:
    if not found:
        raise HTTPException(404, "No alert has this id.")
    return RedirectResponse(Links(request).to("/alerts"), 303)
