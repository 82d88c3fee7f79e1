"""The few things that a browser may change."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Request
from fastapi.responses import RedirectResponse

from cachewhy.model.outline import FixClass
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.jobs.reviewer import Reviewer
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.sums import queries
from cachewhy_dashboard.web.rendering import Links

router = APIRouter(tags=["forms"])


@router.post("/findings/{id}/ignore", status_code=303, summary="Ignore a finding, or stop doing so")
def ignore(request: Request, id: str, ignored: Annotated[bool, Form()]) -> RedirectResponse:
    finding = _finding(request, id)
    with request.app.state.database.write() as connection:
        reviews.set_ignored(connection, finding, ignored)
    return _reviewed(request, finding)


@router.post("/findings/{id}/class", status_code=303, summary="Correct a finding's class")
def classify(
    request: Request, id: str, fix_class: Annotated[Literal[FixClass, "inferred"], Form()]
) -> RedirectResponse:
    finding = _finding(request, id)
    if finding.example.blame.how is None:
        raise HTTPException(422, "Only a source that drifts has a class.")
    with request.app.state.database.write() as connection:
        reviews.set_class(connection, finding, None if fix_class == "inferred" else fix_class)
    return _reviewed(request, finding)


def _finding(request: Request, id: str) -> Finding:
    with request.app.state.database.read() as connection:
        found = queries.findings_in(connection, queries.Scope(), request.app.state.rules, id)
    if not found:
        raise HTTPException(404, "No finding has this id.")
    return found[0]


def _reviewed(request: Request, finding: Finding) -> RedirectResponse:
    """The page that follows shows the plan as the choice leaves it."""
    Reviewer(request.app.state.database, request.app.state.rules).review(finding.service)
    return _back(request, f"/findings/{finding.id}")


def _back(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(Links(request).to(path), 303)
