"""One recorded HTTP exchange: in our own format, or as a plain request and response."""

import base64
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Raw, Struct

from cachewhy import formats
from cachewhy.formats import openai_result
from cachewhy.formats.compression import unpacked
from cachewhy.formats.events import is_json_lines
from cachewhy.model.exchange import Exchange

_EVENT = re.compile(rb"^(?:data|event)?:", re.MULTILINE)
_OTHER_NAMES = {
    "request": "request_body",
    "response": "response_body",
    "asctime": "time",
    "timestamp": "time",
}
_IDS = ("service", "release", "conversation")
# In seconds this is the year 5138, and in milliseconds 1973.
_FINER_THAN_SECONDS = 1e11
_NUMBER = re.compile(r"\d{1,19}(\.\d+)?")
_ANTHROPIC_REPLY = re.compile(rb'"type": ?"(?:message|error)"|"input_tokens"')
_CHAT_REPLY = re.compile(rb'"choices": ?\[|"prompt_tokens"|^\{\s*"error"')


class Record(Struct, kw_only=True):
    url: str | None = None
    request_body: bytes = b""
    request_headers: dict[str, str] | None = None
    status: Annotated[int, Meta(ge=0, lt=1000)] | None = None
    response_body: bytes = b""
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
        request, response = self.request_body, self.response_body
        if not request and formats.recognise(self.url or "") is not openai_result:
            raise ValueError("The record has no `request_body`")
        # A damaged body would otherwise pass for a server without counts.
        is_stream = is_json_lines(response) or _EVENT.search(response)
        if response and (self.status or 200) < 300 and not is_stream:
            require_json("response_body", response)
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
    return of(msgspec.json.decode(text, type=dict[str, Raw]))


def of(fields: Mapping[str, Raw]) -> Record:
    """Raises ValueError, naming the field, if these are not a record's."""
    renamed = {ours: fields[theirs] for theirs, ours in _OTHER_NAMES.items() if theirs in fields}
    known = {
        name: _value(name, raw)
        for name, raw in {**renamed, **fields}.items()
        if name in Record.__struct_fields__
    }
    if packed := _field(fields, "request_body_base64"):
        known["request_body"] = unpacked(base64.b64decode(str(packed)))
    return msgspec.convert(known, Record, strict=False)


def header_text(value: object) -> str:
    """Loggers keep a header's value as a number too, or as a list of its values."""
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _value(field: str, raw: Raw) -> Any:
    if field.endswith("_body"):
        return _body(field, raw)
    match msgspec.json.decode(raw):
        case int() | float() if field in _IDS:
            return bytes(raw).decode()  # As it is written: release 1.10 is not 1.1.
        case dict(headers) if field.endswith("_headers"):
            return {name: header_text(v) for name, v in headers.items() if v is not None}
        case int() | float() | str() as time if field == "time":
            return _time(str(time))
        case other:
            return other


def _time(text: str) -> str | float:
    """Seconds since 1970 if it is a count of any unit since then, and else RFC 3339."""
    if not _NUMBER.fullmatch(text):
        return text.replace(",", ".")  # Python's logging puts a comma before the milliseconds.
    seconds = float(text)
    while seconds >= _FINER_THAN_SECONDS:
        seconds /= 1000
    return seconds


def _body(field: str, raw: Raw) -> bytes:
    """A string holds the body, and an object is one. A list holds the events of a stream."""
    if memoryview(raw)[0] == ord("{"):
        return bytes(raw)
    match msgspec.json.decode(raw):
        case str(text):
            return text.encode()
        case None:
            return b""
        case list(events) if field == "response_body" and all(type(e) is dict for e in events):
            return b"".join(b"data: %b\n\n" % msgspec.json.encode(event) for event in events)
    raise ValueError(f"`{field}` is neither a string nor an object")


def _field(body: Mapping[str, Raw], name: str) -> object:
    return msgspec.json.decode(body.get(name, b"null"))


def _path(request: bytes, response: bytes) -> str:
    """The path of the API that the bodies belong to."""
    require_json("request_body", request)
    body = msgspec.json.decode(request, type=dict[str, Raw])
    if "contents" in body:
        model = str(_field(body, "model") or "").removeprefix("models/")
        return f"/models/{model or 'unknown'}:generateContent"
    if "modelId" in body:
        return f"/model/{_field(body, 'modelId')}/converse"
    if "messages" not in body and "input" in body and b'"embedding"' not in response:
        return "/responses"
    if "prompt" in body and _CHAT_REPLY.search(response):
        return "/completions"
    # The APIs that take messages count tokens differently, and only the response tells which.
    if "messages" in body and _CHAT_REPLY.search(response):
        return "/chat/completions"
    if "messages" in body and _ANTHROPIC_REPLY.search(response):
        return "/v1/messages"
    if "messages" in body and b'"done"' in response:
        return "/api/chat"
    raise ValueError("The bodies do not tell which API they belong to: add `url`")


def require_json(field: str, body: bytes) -> None:
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"`{field}` is damaged ({error})") from error


def _lower(headers: dict[str, str] | None) -> dict[str, str]:
    return {name.lower(): value for name, value in (headers or {}).items()}
