"""The hook in botocore, which sends boto3's calls to Bedrock through urllib3."""

from collections.abc import Iterator
from copy import copy
from operator import attrgetter
from types import ModuleType
from typing import Any

from cachewhy.capture import signatures
from cachewhy.capture.fixing import Arguments, Outgoing, Stack
from cachewhy.capture.hook import Hook, as_bytes, as_text
from cachewhy.capture.observation import Observation
from cachewhy.capture.tee import mixed
from cachewhy.formats import recognise


class BotocoreHook(Hook):
    MODULES = ("botocore.httpsession",)

    def patch(self, module: ModuleType) -> None:
        stack = Stack(_describe, _follow, _change, attrgetter("content"))
        self.wrap(module.URLLib3Session, "send", stack)


class SigningHook(Hook):
    """Only where there are fixes."""

    MODULES = ("botocore.auth", "botocore.crt.auth")

    def patch(self, module: ModuleType) -> None:
        signer = module.SigV4Auth if module.__name__ == "botocore.auth" else module.CrtSigV4Auth
        self._replace(signer, "add_auth", signatures.noting(signer.add_auth))


def _describe(session: Any, request: Any) -> Outgoing | None:
    if request.method == "POST" and recognise(request.url) and (body := as_bytes(request.body)):
        return request.url, as_text(request.headers), body
    return None


def _change(body: bytes, headers: dict[str, str], /, session: Any, request: Any) -> Arguments:
    changed = copy(request)
    changed.body, changed.headers = body, request.headers.copy()
    changed.headers.update(headers)
    return (session, changed), {}


def _follow(response: Any, observation: Observation) -> None:
    # `content` would read a streamed body, which is the application's to read.
    if response._content is not None:
        observation.answer(response.status_code, response.headers, response.content)
        observation.end()
        return
    observation.answer(response.status_code, response.headers)
    observation.open_stream(None)
    response.raw._cachewhy = observation
    response.raw._cachewhy_reading = False
    response.raw.__class__ = mixed(_Tee, response.raw.__class__)


class _Tee:
    """Mixed into urllib3's response, whose other ways to read all go through these three."""

    __slots__ = ()

    def read(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self._watch(super().read, args, kwargs)  # type: ignore[misc]

    def read1(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self._watch(super().read1, args, kwargs)  # type: ignore[misc]

    def read_chunked(self: Any, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        chunks = super().read_chunked(*args, **kwargs)  # type: ignore[misc]
        while (chunk := self._watch(next, (chunks, None), {})) is not None:
            yield chunk

    def close(self: Any) -> None:
        # urllib3 closes a broken response itself, just before it raises.
        if not self._cachewhy_reading:
            self._cachewhy.end(abandoned=True)
        super().close()  # type: ignore[misc]

    def __del__(self: Any) -> None:
        self._cachewhy.end(abandoned=True)
        super().__del__()  # type: ignore[misc]

    def _watch(self: Any, read: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._cachewhy_reading = True
        try:
            chunk = read(*args, **kwargs)
        except BaseException as cause:
            self._cachewhy.interrupt(cause)
            raise
        finally:
            self._cachewhy_reading = False
        if chunk:
            self._cachewhy.add(chunk)
        if self.isclosed():
            self._cachewhy.end()
        return chunk
