"""The client's side of one request: its body on the way through, and its leaving."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from cachewhy.capture.context import conversation
from cachewhy.capture.observation import Observation, Recorder
from cachewhy.capture.signatures import signer
from cachewhy.formats import is_call, is_watched
from cachewhy.host.guard import guard
from cachewhy.layout.fixes.fixer import Attempt, Fixer

# Beyond what any provider takes. A larger body is forwarded and not observed.
MAX_OBSERVED_BYTES = 64 * 2**20
_MAX_LABEL_CHARACTERS = 200
_CREDENTIAL = re.compile(r"auth|cookie|key|secret|token")


class Upload:
    """Has an `observation` once the whole body of an LLM call has passed."""

    def __init__(
        self,
        receive: Receive,
        recorder: Recorder,
        method: str,
        url: str,
        headers: Mapping[str, str],
    ) -> None:
        self.observation: Observation | None = None
        self._fixer: Fixer | None = None
        self._attempt: Attempt | None = None
        self._receive = receive
        self._recorder = recorder
        self._url = url
        self._headers = {n: value for n, value in headers.items() if not _CREDENTIAL.search(n)}
        self._copy = bytearray() if is_watched(method, url) else None
        self._complete = asyncio.Event()
        self._may_change = method == "POST" and signer(headers) is not None
        # What was read ahead of the upstream's request.
        self._held: list[bytes] = []

    async def fix(self, fixer: Fixer) -> Attempt | None:
        """Read an LLM call to its end, and choose its fixes. Any other body is still streamed."""
        self._fixer = fixer
        while self._copy is not None:
            self._held.append(await self._next())
        return self._attempt

    def fall_back(self) -> None:
        """The original goes out after the changed request, as a call of its own."""
        self._begin(b"".join(self._held))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._held:
            yield chunk
        while not self._complete.is_set():
            yield await self._next()

    async def drain(self) -> None:
        """Take what the upstream did not wait for."""
        while not self._complete.is_set():
            await self._next()

    async def left(self) -> None:
        """Returns when the client has gone. Until the body is in, reading it tells that."""
        await self._complete.wait()
        await self._receive()

    async def _next(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk: bytes = message.get("body", b"")
        if self._copy is not None:
            self._copy += chunk
            if len(self._copy) > MAX_OBSERVED_BYTES:
                self._copy = None
        if not message.get("more_body"):
            self._complete.set()
            with guard:
                self._observe()
        return chunk

    def _observe(self) -> None:
        copy, self._copy = self._copy, None
        if copy is None or not is_call(self._url, body := bytes(copy)):
            return
        if fixer := self._fixer:
            self._attempt = fixer.pass_over()
            with guard:
                if self._may_change:
                    self._attempt = fixer.attempt(self._url, body, self._label("conversation"))
        self._begin((self._attempt and self._attempt.body) or body)

    def _begin(self, body: bytes) -> None:
        with conversation(self._label("conversation") or None):
            self.observation = Observation(self._recorder, self._url, self._headers, body)
        self.observation.service = self._label("service")
        self.observation.release = self._label("release")
        self.observation.fixes = self._attempt.outcome() if self._attempt else None

    def _label(self, name: str) -> str:
        return self._headers.get(f"x-cachewhy-{name}", "")[:_MAX_LABEL_CHARACTERS]
