"""One proxy with a port for each upstream. It is loaded only when something connects."""

import selectors
import socket
import threading
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cachewhy.settings import Settings, hash_key
from cachewhy_cli.run import routes

if TYPE_CHECKING:
    import uvicorn

_POLL_SECONDS = 0.05
_FLUSH_SECONDS = 600


class Relay:
    def __init__(self, found: routes.Routes, settings: Settings, code: Path) -> None:
        upstreams, self._guesses = set(map(routes.origin, found.urls.values())), found.guesses
        self._listeners = {url: socket.create_server(("127.0.0.1", 0)) for url in upstreams}
        self._settings, self._code, self._started = settings, code, time.time()
        self._server: uvicorn.Server | None = None
        self._stopping = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        # By method and path.
        self.requests = Counter[str]()
        self.refusals: set[str] = set()

    def url(self, upstream: str) -> str:
        return f"http://127.0.0.1:{self._listeners[upstream].getsockname()[1]}"

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Returns when its calls are in the spool."""
        self._stopping = True
        if self._server:
            self._server.should_exit = True
        self._thread.join()

    def _run(self) -> None:
        try:
            if self._is_called():
                self._serve()
        finally:
            for listener in self._listeners.values():
                listener.close()

    def _is_called(self) -> bool:
        with selectors.DefaultSelector() as selector:
            for listener in self._listeners.values():
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(listener, selectors.EVENT_READ)
            while not self._stopping:
                if selector.select(_POLL_SECONDS):
                    return True
        return False

    def _serve(self) -> None:
        import uvicorn

        from cachewhy.export.worker import Worker
        from cachewhy_collector.proxy import rules, server
        from cachewhy_collector.proxy.app import Proxy, failure
        from cachewhy_collector.proxy.code import LateIndex

        settings, index = self._settings, LateIndex(self._code, self._started)
        worker = Worker(settings, hash_key.load(settings), index)
        upstreams = {own.getsockname()[1]: url for url, own in self._listeners.items()}
        proxies: dict[str, Proxy] = {}

        async def relay(scope: Any, receive: Any, send: Any) -> None:
            upstream = upstreams[scope["server"][1]]
            guess = self._guesses.get(upstream)
            if guess and not guess.is_borne_out(scope["headers"], scope["query_string"]):
                self.refusals.add(guess.refusal)
                await failure(403, guess.refusal)(scope, receive, send)
                return
            if upstream not in proxies:
                proxies[upstream] = Proxy(rules.upstream_url(upstream), worker)
            self.requests[f"{scope['method']} {scope['path']}"] += 1
            scope["raw_path"] = routes.path_at(upstream, scope["raw_path"])
            await proxies[upstream](scope, receive, send)

        self._server = uvicorn.Server(server.config(relay, lifespan="off"))
        self._server.should_exit = self._stopping
        self._server.run(list(self._listeners.values()))
        worker.flush(_FLUSH_SECONDS)
        worker.stop()
