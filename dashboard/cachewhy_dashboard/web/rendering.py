"""Renders templates, and gives them links that keep the range and the filters."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import msgspec
from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from cachewhy_collector.diagnosis.advice import applying
from cachewhy_collector.diagnosis.causes.wording import duration, listed
from cachewhy_collector.diagnosis.diff.diffs import without_overrides
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_dashboard import figures
from cachewhy_dashboard.views import words
from cachewhy_dashboard.views.selection import PARAMETERS, moment
from cachewhy_dashboard.web import assets
from cachewhy_dashboard.web.security import HEADERS

_templates = Environment(
    loader=PackageLoader("cachewhy_dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(words=words, applying=applying, assets=assets, recipes=RECIPES)
_templates.filters.update(
    breakable=figures.breakable,
    compact=figures.compact,
    counted=figures.counted,
    duration=duration,
    exact="{:,}".format,
    json=lambda value: msgspec.json.encode(value).decode(),
    money=figures.money,
    listed=listed,
    moment=moment,
    percent=figures.percent,
    size=figures.size,
    time=figures.time,
)


class Links:
    """In both methods, a parameter that is given as None is left out."""

    def __init__(self, request: Request) -> None:
        self.path, self.query = request.url.path, dict(request.query_params)
        self.logged_in = getattr(request.state, "session", None) is not None
        self.origin = str(request.base_url).rstrip("/")

    def to(self, path: str, **parameters: object) -> str:
        """Another page, with the same range and filters."""
        return _url(path, {name: self.query.get(name) for name in PARAMETERS} | parameters)

    def here(self, **parameters: object) -> str:
        return _url(self.path, {**self.query, **parameters})

    def pin(self, **parameters: str) -> str:
        """Keeps what the page chose by itself, as if the address had said so."""
        self.query |= parameters
        return ""

    def widen(self) -> str:
        """For a page that shows all time with no filter, whatever its address says."""
        self.query = {n: value for n, value in self.query.items() if n not in PARAMETERS}
        return self.pin(range="all")

    @property
    def as_json(self) -> str:
        return "/api" + _url("/overview" if self.path == "/" else self.path, self.query)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    page = _templates.get_template(template).render(links=Links(request), **values)
    return HTMLResponse(without_overrides(page), status, HEADERS)


def _url(path: str, parameters: Mapping[str, object]) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f"{path}?{query}" if query else path
