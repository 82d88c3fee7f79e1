"""An HTTP request and its response, as they were on the wire."""

from collections.abc import Mapping

from msgspec import Struct


class Exchange(Struct, kw_only=True):
    """Raw material for a `Call`. It holds prompts and credentials, so it never leaves the process.

    Headers are looked up by lower-case name. Both bodies are decompressed.
    """

    url: str
    request_body: bytes
    request_headers: Mapping[str, str] = {}
    status: int | None = None
    response_body: bytes = b""
    response_headers: Mapping[str, str] = {}
    started: float | None = None
    first_byte_seconds: float | None = None
    duration_seconds: float | None = None
    abandoned: bool = False
    # The name of the exception's class, if sending or reading raised one.
    error: str | None = None
    conversation: str | None = None
    tags: dict[str, str] = {}
