"""The ASGI application that relays each request to the upstream."""

import asyncio
from collections.abc import Collection
from contextlib import aclosing, suppress
from urllib.request import getproxies, proxy_bypass

import httpx2
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from cachewhy.capture.httpx import follow_async
from cachewhy.export.worker import Worker
from cachewhy.host.guard import guard
from cachewhy_collector.proxy import rules
from cachewhy_collector.proxy.upload import Upload

# How long an answer may take is the client's decision.
_TIMEOUT = httpx2.Timeout(None, connect=30).as_dict()
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32)


class Proxy:
    def __init__(self, upstream: httpx2.URL, worker: Worker, hosts: Collection[str] = ()) -> None:
        self._upstream = upstream
        self._worker = worker
        self._hosts = {host.lower() for host in hosts}
        tunnelled = upstream.scheme == "https" and not proxy_bypass(upstream.host)
        # Unlike a client, a transport adds no header, keeps no cookie and logs no URL.
        self._transport = httpx2.AsyncHTTPTransport(
            limits=_LIMITS, proxy=getproxies().get("https") if tunnelled else None
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        headers = {n.decode(): value.decode(errors="replace") for n, value in scope["headers"]}
        if not rules.is_own_host(headers.get("host", ""), self._hosts):
            answer = failure(421, "does not answer to this host name. See --allow-host.")
        elif not rules.stays_inside(scope["raw_path"]):
            answer = failure(400, "forwards only to paths below its upstream.")
        else:
            try:
                return await self._serve(scope, receive, send, headers)
            except httpx2.TransportError as error:
                # Once there is a connection, the error's text can quote a header.
                reason = error if isinstance(error, httpx2.ConnectError) else type(error).__name__
                answer = failure(502, f"got no answer from upstream ({reason}).")
        return await answer(scope, receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        # Its thread loads the exporter now, and not in competition with the first call.
        self._worker.began()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self._transport.aclose()
        self._worker.stop()
        await send({"type": "lifespan.shutdown.complete"})

    async def _serve(
        self, scope: Scope, receive: Receive, send: Send, headers: dict[str, str]
    ) -> None:
        # Without the query, where Gemini takes its key.
        url = str(self._upstream).rstrip("/") + scope["raw_path"].decode("latin-1")
        upload = Upload(receive, self._worker, scope["method"], url, headers)
        has_body = "content-length" in headers or "transfer-encoding" in headers
        relay = asyncio.create_task(self._relay(scope, upload, send, has_body))
        left = asyncio.create_task(upload.left())
        try:
            await asyncio.wait([relay, left], return_when=asyncio.FIRST_COMPLETED)
        finally:
            left.cancel()
            relay.cancel()
            with suppress(asyncio.CancelledError, ClientDisconnect):
                await relay

    def _request(self, scope: Scope, body: Upload | bytes | None) -> httpx2.Request:
        query = b"?" + scope["query_string"] if scope["query_string"] else b""
        # As `target`, the path goes out byte for byte and cannot change the host.
        target = self._upstream.raw_path.rstrip(b"/") + scope["raw_path"] + query
        headers = rules.for_upstream(scope["headers"])
        if isinstance(body, bytes):  # A changed one gets its own length.
            headers = [(name, value) for name, value in headers if name != b"content-length"]
        return httpx2.Request(
            scope["method"],
            self._upstream,
            headers=headers,
            content=body,
            extensions={"target": target, "timeout": _TIMEOUT},
        )

    async def _relay(self, scope: Scope, upload: Upload, send: Send, has_body: bool) -> None:
        async with aclosing(await self._answer(scope, upload, has_body)) as response:
            await upload.drain()
            _follow(response, upload)
            status, headers = response.status_code, rules.end_to_end(response.headers.raw)
            await send({"type": "http.response.start", "status": status, "headers": headers})
            try:
                async for chunk in response.aiter_raw():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            except httpx2.TransportError:
                return  # The server drops an unfinished response, so the client sees the cut.
        await send({"type": "http.response.body"})

    async def _answer(self, scope: Scope, upload: Upload, has_body: bool) -> httpx2.Response:
        """To the request with its fixes or, if that is refused, to the original."""
        fixer = self._worker.fixer
        attempt = await upload.fix(fixer) if fixer and has_body else None
        if attempt and attempt.body is not None:
            response = await self._ask(self._request(scope, attempt.body), upload)
            if not attempt.is_refused(response.status_code):
                return response
            async with aclosing(response):
                _follow(response, upload)
                reason = b""
                with suppress(httpx2.HTTPError):
                    reason = await response.aread()
            attempt.fall_back(response.status_code, reason)
            upload.fall_back()
        response = await self._ask(self._request(scope, upload if has_body else None), upload)
        if attempt:
            attempt.settle(response.status_code)
        return response

    async def _ask(self, request: httpx2.Request, upload: Upload) -> httpx2.Response:
        try:
            return await self._transport.handle_async_request(request)
        except BaseException as error:
            if isinstance(error, httpx2.TransportError):
                await upload.drain()
            if upload.observation:
                upload.observation.end(error=error)
            raise


def _follow(response: httpx2.Response, upload: Upload) -> None:
    if upload.observation:
        with guard:
            follow_async(httpx2, response, upload.observation)


def failure(status: int, problem: str) -> JSONResponse:
    """In the shape that the providers' clients print."""
    error = {"type": "cachewhy_proxy_error", "message": f"cachewhy's proxy {problem}"}
    return JSONResponse({"type": "error", "error": error}, status)
