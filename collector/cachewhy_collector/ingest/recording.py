"""Reads recordings: JSON Lines files with one HTTP exchange a line."""

import base64
import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from cachewhy import formats
from cachewhy.exchange import Exchange


class UnusableInput(Exception):
    """Its message says what is wrong and what was expected."""


class Record(Struct, kw_only=True):
    url: str
    request_body: str | dict[str, Any]
    request_headers: dict[str, str] | None = None
    status: int | None = None
    response_body: str | dict[str, Any] | None = None
    response_body_base64: str | None = None
    response_headers: dict[str, str] | None = None
    time: datetime | None = None
    duration: Annotated[float, Meta(ge=0)] | None = None
    service: str | None = None
    release: str | None = None
    conversation: str | None = None

    def exchange(self) -> Exchange:
        if formats.recognise(self.url) is None:
            raise ValueError(f"{urlsplit(self.url).path} is not an API that cachewhy reads")
        request, response = _bytes(self.request_body), _bytes(self.response_body or "")
        # A damaged body would otherwise pass for an empty prompt, or for a server without counts.
        _require_json("request_body", request)
        if response and (self.status or 200) < 300 and not _EVENT.search(response):
            _require_json("response_body", response)
        binary, time = self.response_body_base64, self.time
        return Exchange(
            url=self.url,
            request_body=request,
            request_headers=_lower(self.request_headers),
            status=self.status,
            response_body=base64.b64decode(binary) if binary else response,
            response_headers=_lower(self.response_headers),
            started=time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else None,
            duration_seconds=self.duration,
            conversation=self.conversation,
        )


_EVENT = re.compile(rb"^(?:data|event)?:", re.MULTILINE)
_decoder = msgspec.json.Decoder(Record, strict=False)


def lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UnusableInput(f"Cannot read {path}: {reason}.") from error


def parse(line: bytes) -> Record:
    """Raises ValueError, naming the field, if the line is not a record."""
    if line.startswith(b"["):
        raise ValueError("A JSON array begins here: make JSON Lines of it with jq -c '.[]'")
    try:
        return _decoder.decode(line)
    except msgspec.ValidationError:
        raise
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The line is not one whole JSON object in UTF-8 ({error})") from error


def _require_json(field: str, body: bytes) -> None:
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"`{field}` is damaged ({error})") from error


def _bytes(body: str | dict[str, Any]) -> bytes:
    return body.encode() if isinstance(body, str) else msgspec.json.encode(body)


def _lower(headers: dict[str, str] | None) -> dict[str, str]:
    return {name.lower(): value for name, value in (headers or {}).items()}
