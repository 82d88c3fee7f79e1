"""The dashboard's own static files, and Plotly from its Python package."""

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_PLOTLY = distribution("plotly")
_PLOTLY_FILE = Path(str(_PLOTLY.locate_file("plotly/package_data/plotly.min.js")))
PLOTLY_URL = f"/static/plotly-{_PLOTLY.version}.min.js"


class _Revalidated(StaticFiles):
    """So that no browser runs the last version's scripts on this version's pages."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "no-cache"
        return response


def serve(app: FastAPI) -> None:
    @app.get(PLOTLY_URL, include_in_schema=False)
    def plotly() -> FileResponse:
        return FileResponse(_PLOTLY_FILE, headers={"cache-control": "max-age=31536000, immutable"})

    app.mount("/static", _Revalidated(packages=[("cachewhy_dashboard", "static")]))


@cache
def plotly_style_ids() -> list[str]:
    """Plotly adds inline styles for maps, which our policy refuses, unless these ids are taken."""
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', _PLOTLY_FILE.read_text("utf-8"))
