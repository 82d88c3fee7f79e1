"""A call as span attributes, and back. `docs/span-format.md` describes the result."""

import math
import struct
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.msgpack import Decoder

from cachewhy.model import tags
from cachewhy.model.call import MAX_STACK, Caching, Call, Kind, Prompt
from cachewhy.model.outline import Location, Outlines
from cachewhy.model.providers import provider_name

SCOPE = "cachewhy"
FORMAT = "cachewhy.format"
PROMPT = "cachewhy.prompt"
OUTLINES = "cachewhy.outlines"
_TAG = "cachewhy.tag."
_CODE = ("code.file.path", "code.line.number", "code.function.name")
_VERSION = "1"

_RESOURCE = {
    "service": "service.name",
    "environment": "deployment.environment.name",
    "release": "service.version",
}
_FIELDS = {
    "format": FORMAT,
    "key_id": "cachewhy.key_id",
    "conversation": "gen_ai.conversation.id",
    "framework": "cachewhy.framework",
    "host": "server.address",
    "port": "server.port",
    "model": "gen_ai.request.model",
    "response_model": "gen_ai.response.model",
    "first_byte_seconds": "gen_ai.response.time_to_first_chunk",
    "streamed": "gen_ai.request.stream",
    "abandoned": "cachewhy.abandoned",
    "error": "error.type",
    "response_id": "gen_ai.response.id",
    "previous_response_id": "gen_ai.request.previous_response.id",
    "provider_diagnosis": "cachewhy.provider_diagnosis",
    "tier": "cachewhy.tier",
    "region": "cachewhy.region",
    "sender": "cachewhy.sender",
    "dropped_calls": "cachewhy.dropped_calls",
}
_USAGE = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.output_tokens",
)
_FIXES = ("cachewhy.fixes.applied", "cachewhy.fixes.unmatched", "cachewhy.fixes.stopped")
_READ = tuple((_RESOURCE | _FIELDS).items())
_KINDS = "".join(Kind).encode()

T = TypeVar("T")


class PackedPrompt(Struct, array_like=True):
    """A prompt's columns as little-endian arrays: 13 bytes a segment."""

    hashes: bytes
    kinds: str
    sizes: bytes

    @classmethod
    def of(cls, prompt: Prompt) -> "PackedPrompt":
        count = len(prompt.kinds)
        hashes = struct.pack(f"<{count}q", *prompt.hashes)
        return cls(hashes, prompt.kinds, struct.pack(f"<{count}I", *prompt.sizes))

    def unpack(self) -> Prompt:
        count = len(self.kinds)
        if (len(self.hashes), len(self.sizes)) != (8 * count, 4 * count):
            raise ValueError("its columns differ in length")
        if self.kinds.encode().translate(None, _KINDS):
            raise ValueError("it holds an unknown kind of segment")
        hashes = struct.unpack(f"<{count}q", self.hashes)
        return Prompt(hashes, self.kinds, struct.unpack(f"<{count}I", self.sizes))


class _Request(Struct, array_like=True):
    prompt: PackedPrompt
    caching: Caching
    echoes: tuple[int, ...]
    stack: tuple[Location, ...] = ()


_DECODE_REQUEST = Decoder(_Request)
_DECODE_OUTLINES = Decoder(Outlines)


def name(call: Call) -> str:
    return f"chat {call.model}".strip()


def resource(service: str, environment: str | None, release: str | None) -> dict[str, str]:
    values = zip(_RESOURCE.values(), (service, environment, release), strict=True)
    return {attribute: value for attribute, value in values if value}


def attributes(call: Call, outlines: Outlines) -> dict[str, Any]:
    """The span's attributes. Its ids, times and resource carry the rest of the call."""
    found: dict[str, Any] = {"gen_ai.operation.name": "chat"}
    if call.host:
        found["gen_ai.provider.name"] = provider_name(call.host)
    for field, attribute in _FIELDS.items():
        if value := getattr(call, field):
            found[attribute] = value
    for attribute, count in zip(_USAGE, msgspec.structs.astuple(call.usage), strict=True):
        if count is not None:
            found[attribute] = count
    fixes = zip(_FIXES, msgspec.structs.astuple(call.fixes), strict=True)
    found.update((attribute, strings) for attribute, strings in fixes if strings)
    if call.stack and call.stack[0].line:
        frame = zip(_CODE, msgspec.structs.astuple(call.stack[0]), strict=False)
        found.update((attribute, value) for attribute, value in frame if value)
    found.update((_TAG + name, value) for name, value in call.tags.items())
    prompt = PackedPrompt.of(call.prompt)
    found[PROMPT] = _pack(_Request(prompt, call.caching, call.echoes, call.stack))
    if outlines.segments or outlines.sections:
        found[OUTLINES] = _pack(outlines)
    return found


def read(attributes: Mapping[str, Any], **fields: Any) -> tuple[Call, Outlines]:
    """The call in a span's and its resource's attributes, with `fields` set.

    Raises ValueError if they are malformed. A packed value that a host's length limit cut short
    is left out, so that the call's counts survive.
    """
    for field, attribute in _READ:
        if attribute in attributes:
            fields[field] = attributes[attribute]
    fields["usage"] = tuple(map(attributes.get, _USAGE))
    if not attributes.keys().isdisjoint(_FIXES):
        fields["fixes"] = [attributes.get(attribute, ()) for attribute in _FIXES]
    if given := {n[len(_TAG) :]: value for n, value in attributes.items() if n.startswith(_TAG)}:
        fields["tags"] = tags.bounded(given)
    call = msgspec.convert(fields, Call)
    if not 0 <= (call.first_byte_seconds or 0) < math.inf:
        raise ValueError("its time to the first chunk is impossible")
    if request := _unpack(attributes, PROMPT, _DECODE_REQUEST):
        prompt = request.prompt.unpack()
        for marker in request.caching.markers:
            if marker.end > len(prompt.kinds):
                raise ValueError("a cache marker lies beyond the prompt")
        stack = request.stack[:MAX_STACK]
        call = msgspec.structs.replace(
            call, prompt=prompt, caching=request.caching, echoes=request.echoes, stack=stack
        )
    if outlines := _unpack(attributes, OUTLINES, _DECODE_OUTLINES):
        _check(outlines, call.prompt)
    return call, outlines or Outlines()


def _check(outlines: Outlines, prompt: Prompt) -> None:
    """The collector keeps segments and sections side by side, under their hashes."""
    sections = set(outlines.sections).union(*outlines.segments.values())
    if not (sections.isdisjoint(outlines.segments) and sections.isdisjoint(prompt.hashes)):
        raise ValueError("a segment and a section have the same hash")
    for hash, section in outlines.sections.items():
        if section.hash != hash:
            raise ValueError("a section is listed under another's hash")


def _pack(value: object) -> str:
    # The closing full stop is missing from a value that was cut short.
    return f"{_VERSION}:{b2a_base64(msgspec.msgpack.encode(value), newline=False).decode()}."


def _unpack(attributes: Mapping[str, Any], attribute: str, decoder: Decoder[T]) -> T | None:
    packed = attributes.get(attribute, "")
    if not isinstance(packed, str):
        raise ValueError(f"{attribute} is not a string")
    if not packed.endswith("."):
        return None
    version, _, payload = packed[:-1].partition(":")
    if version != _VERSION:
        raise ValueError(f"{attribute} has a format version that this collector cannot read")
    try:
        return decoder.decode(a2b_base64(payload))
    except ValueError as error:
        raise ValueError(f"{attribute} is malformed: {error}") from error
