"""One recorded HTTP exchange: in our own format, or as a plain request and response."""

import base64
import re
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from cachewhy import formats
from cachewhy.exchange import Exchange
from cachewhy.formats.wire import Json

Body = str | Json
_EVENT = re.compile(rb"^(?:data|event)?:", re.MULTILINE)
_OTHER_NAMES = {"request": "request_body", "response": "response_body", "timestamp": "time"}
_ANTHROPIC_REPLY = re.compile(rb'"type": ?"(?:message|error)"|"input_tokens"')
_CHAT_REPLY = re.compile(rb'"choices": ?\[|"prompt_tokens"|^\{\s*"error"')


class Record(Struct, kw_only=True):
    url: str | None = None
    request_body: Body
    request_headers: dict[str, str] | None = None
    status: int | None = None
    # A list holds the events of a stream.
    response_body: Body | list[Json] | None = None
    response_body_base64: str | None = None
    response_headers: dict[str, str] | None = None
    time: datetime | None = None
    duration: Annotated[float, Meta(ge=0, le=10**6)] | None = None
    service: str | None = None
    release: str | None = None
    conversation: str | None = None

    def exchange(self) -> Exchange:
        if self.url and formats.recognise(self.url) is None:
            raise ValueError(f"{urlsplit(self.url).path} is not an API that cachewhy reads")
        request, response = _bytes(self.request_body), _bytes(self.response_body or "")
        # A damaged body would otherwise pass for an empty prompt, or for a server without counts.
        _require_json("request_body", request)
        if response and (self.status or 200) < 300 and not _EVENT.search(response):
            _require_json("response_body", response)
        binary, time = self.response_body_base64, self.time
        return Exchange(
            url=self.url or _path(request, response),
            request_body=request,
            request_headers=_lower(self.request_headers),
            status=self.status,
            response_body=base64.b64decode(binary) if binary else response,
            response_headers=_lower(self.response_headers),
            started=time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else None,
            duration_seconds=self.duration,
            conversation=self.conversation,
        )


def parse(text: bytes) -> Record:
    return of(msgspec.json.decode(text, type=Json))


def of(fields: Json) -> Record:
    """Raises ValueError, naming the field, if these are not a record's."""
    renamed = {ours: fields[theirs] for theirs, ours in _OTHER_NAMES.items() if theirs in fields}
    return msgspec.convert(renamed | fields, Record, strict=False)


def _path(request: bytes, response: bytes) -> str:
    """The path of the API that the bodies belong to."""
    body = msgspec.json.decode(request, type=Json)
    if "contents" in body:
        model = str(body.get("model") or "").removeprefix("models/")
        return f"/models/{model or 'unknown'}:generateContent"
    if "modelId" in body:
        return f"/model/{body['modelId']}/converse"
    if "messages" not in body and "input" in body and b'"embedding"' not in response:
        return "/responses"
    # The two APIs that take messages count tokens differently, and only the response tells which.
    if "messages" in body and _CHAT_REPLY.search(response):
        return "/chat/completions"
    if "messages" in body and _ANTHROPIC_REPLY.search(response):
        return "/v1/messages"
    raise ValueError("The bodies do not tell which API they belong to: add `url`")


def _require_json(field: str, body: bytes) -> None:
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"`{field}` is damaged ({error})") from error


def _bytes(body: Any) -> bytes:
    if isinstance(body, list):
        return b"".join(b"data: %b\n\n" % msgspec.json.encode(event) for event in body)
    return body.encode() if isinstance(body, str) else msgspec.json.encode(body)


def _lower(headers: dict[str, str] | None) -> dict[str, str]:
    return {name.lower(): value for name, value in (headers or {}).items()}
