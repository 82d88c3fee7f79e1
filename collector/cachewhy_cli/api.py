"""Reads a collector's JSON, for `findings` and `mcp`."""

from typing import Any
from urllib.parse import quote

import httpx2

from cachewhy.formats.wire import Json
from cachewhy.settings import Settings

_TIMEOUT_SECONDS = 30


class Unanswered(Exception):
    """Its message says what to check."""


class Api:
    def __init__(self, endpoint: str, admin_token: str) -> None:
        """Raises ValueError if either cannot work."""
        if endpoint.lower().startswith("grpc"):
            raise ValueError("Findings are read over HTTP: give the dashboard's URL as --endpoint.")
        self._settings = Settings.read(endpoint=endpoint, token=admin_token)

    def findings(self, range: str, service: str | None, page: int) -> Json:
        return self._get("findings", range=range, service=service, page=page)

    def brief(self, finding: str, range: str) -> str:
        return str(self._get(f"findings/{quote(finding, safe='')}", range=range)["brief"])

    def call(self, id: str) -> Json:
        return self._get(f"calls/{quote(id, safe='')}")

    def plan(self, service: str | None) -> Json:
        return self._get("plan", service=service)

    def _get(self, path: str, **query: Any) -> Json:
        settings, endpoint = self._settings, self._settings.endpoint
        try:
            response = httpx2.get(
                f"{endpoint}/api/{path}",
                params={name: value for name, value in query.items() if value is not None},
                headers=settings.headers,
                timeout=_TIMEOUT_SECONDS,
                trust_env=not settings.is_loopback,
            )
        except httpx2.HTTPError as error:
            advice = "Is `cachewhy serve` running?"
            raise Unanswered(f"Cannot reach {endpoint} ({error}). {advice}") from error
        if response.status_code in (401, 403):
            raise Unanswered(f"{endpoint} asks for its admin token: set CACHEWHY_ADMIN_TOKEN.")
        try:
            body = dict(response.json())
        except (ValueError, TypeError):
            body = {}
        if response.is_success and body:
            return body
        problem = f"{endpoint} gave no usable answer (HTTP {response.status_code}). Is it cachewhy?"
        raise Unanswered(str(body.get("detail") or problem))
