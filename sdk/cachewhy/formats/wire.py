"""What a format's reader returns, and the pieces that the readers share."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Raw, Struct

from cachewhy.model.call import Kind, Usage
from cachewhy.model.outline import Field

Json = dict[str, Any]

# Media is billed by what it shows, not by its base64. These are typical costs, in bytes of text.
MEDIA_SIZE = 5_000
_MEDIA_TYPE = re.compile(r"image|document|file|audio|video|screenshot")
_MEDIA_NAME = re.compile(r"image|audio|video")
_MEDIA_FIELDS = {
    **dict.fromkeys(["url", "image_url", "file_url", "uri", "fileUri"], Field.URL),
    **dict.fromkeys(["data", "file_data", "bytes", "content", "text"], Field.DATA),
    **dict.fromkeys(["filename", "name", "title", "displayName"], Field.FILE_NAME),
    **dict.fromkeys(["media_type", "mimeType", "format"], Field.MEDIA_TYPE),
    "file_id": Field.FILE_ID,
    "detail": Field.DETAIL,
}
_PAYLOADS = (Field.URL, Field.DATA, Field.FILE_ID)
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_MODEL_IN_PATH = re.compile(r".*/(?:models?|tunedModels|endpoints)/(.+?)(?::[a-zA-Z]+|/[a-z-]+)$")
_ARN_OPENING = re.compile(r"^arn:(?:[^:]*:){4}(?:foundation-model/|inference-profile/)?")
_LIFETIME = re.compile(r"(\d{1,5})([smh])")
_SECONDS = {"s": 1, "m": 60, "h": 3600}


class Piece(Struct, gc=False):
    """One field of a block. `size` is what it counts for, where that is not its length."""

    field: Field
    text: str
    size: int | None = None


class Block(Struct):
    """One segment. `text` leaves out markers and any spelling that the provider ignores."""

    kind: Kind
    text: str
    name: str = ""
    size: int | None = None
    # What `text` is made of, where a change could lie in more than its content.
    pieces: list[Piece] = []
    # The `name` of the message that it opens.
    speaker: str = ""
    # It is a document with citations turned on, or holds one.
    cited: bool = False


class Mark(Struct, frozen=True):
    """A cache marker behind the block before it."""

    ttl_seconds: int | None = None


Blocks = Iterator[Block | Mark]
Reader = Callable[[Any], Blocks]


class Each(Struct, frozen=True):
    """Reads a list or null item by item, so that one changed item costs only itself."""

    item: Reader

    def __call__(self, items: Any) -> Blocks:
        for item in items or ():
            yield from self.item(item)


class Request(Struct, kw_only=True):
    """A request whose prompt is still undecoded, so that slices seen before cost only a hash."""

    model: str
    parts: list[tuple[Reader, Raw]]
    settings: Json = {}
    route: Json = {}
    final_mark: Mark | None = None
    explicit_only: bool = False
    ttl_seconds: int | None = None
    previous_response_id: str | None = None
    thread: str | None = None


class Reply(Struct, kw_only=True):
    id: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    diagnosis: str | None = None
    # Who served the call, where a gateway says so.
    upstream: str | None = None
    # The service tier and the region that it was billed at, in the provider's own words.
    tier: Any = None
    region: Any = None
    # Tokens written to the cache, by their lifetime in seconds.
    writes: dict[int, int] = {}
    cleared_tokens: int | None = None
    # An error that came inside a response with status 200.
    failed: bool = False


def dig(value: Any, *path: str) -> Any:
    """`value[a][b]…`, or None where the path ends early."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def first(*values: Any) -> Any:
    """The first value that is not None. Unlike `or`, it keeps a zero."""
    for value in values:
        if value is not None:
            return value
    return None


def total(base: int | None, *extras: int | None) -> int | None:
    return None if base is None else sum(filter(None, extras), base)


def seconds(lifetime: Any) -> int | None:
    """The length of a lifetime such as "5m" or "1h"."""
    match = lifetime and _LIFETIME.fullmatch(str(lifetime))
    return int(match[1]) * _SECONDS[match[2]] if match else None


def writes(counts: Mapping[str, Any] | None) -> dict[int, int]:
    """Counts whose keys hold a lifetime, such as `ephemeral_1h_input_tokens`, by that lifetime."""
    lifetimes = ((_LIFETIME.search(key), count) for key, count in (counts or {}).items())
    return {seconds(match[0]) or 0: count for match, count in lifetimes if match and count}


def model_in_url(url: str) -> str:
    """Of an ARN only the end, which prices and rules go by and which holds no account number."""
    match = _MODEL_IN_PATH.search(urlsplit(url).path)
    return _ARN_OPENING.sub("", unquote(match[1])) if match else ""


def mark(control: Any) -> Mark | None:
    return Mark(seconds(dig(control, "ttl"))) if control else None


def marks(block: Json) -> tuple[Mark, ...]:
    """The marker on a block, in Anthropic's or OpenAI's dialect."""
    found = mark(block.get("cache_control") or block.get("prompt_cache_breakpoint"))
    return (found,) if found else ()


def canonical(block: Json, *ignored: str) -> str:
    """A block as JSON. Its own key order is spelling; the order inside its values is content."""
    dropped = {*_MARKERS, *ignored}
    kept = {key: block[key] for key in sorted(block.keys() - dropped) if block[key] is not None}
    return msgspec.json.encode(kept).decode()


def tool(definition: Json) -> Block:
    """A tool, spread over lines so that an edit can be traced inside it."""
    name = str(definition.get("name") or definition.get("type") or "")
    schema = canonical(definition, "description")
    description = str(definition.get("description") or "")
    text = f"{description}\n{msgspec.json.format(schema, indent=1)}"
    return Block(Kind.TOOL, text, name, size=len(f"{description}{schema}".encode()))


def media(block: Json) -> Block:
    found: dict[Field, list[str]] = {}
    for key, value in _leaves(block):
        field = _MEDIA_FIELDS.get(key, Field.OTHER)
        field = Field.DATA if field is Field.URL and value.startswith("data:") else field
        found.setdefault(field, []).append(f"{key} {value}" if field is Field.OTHER else value)
    pieces = [Piece(field, "\n".join(texts)) for field, texts in sorted(found.items())]
    for piece in [piece for piece in pieces if piece.field in _PAYLOADS][:1]:
        piece.size = MEDIA_SIZE
    name = _MEDIA_NAME.search(f"{block.get('type')} {[*block]} {block.get('mimeType')}")
    shown = name[0] if name else Field.DOCUMENT.value
    cited = _cites(block) or _cites(block.get("document"))
    return Block(Kind.MEDIA, canonical(block), shown, MEDIA_SIZE, pieces, cited=cited)


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each plain value inside `value`, with the nearest key around it."""
    if isinstance(value, dict):
        for inner in sorted(value.keys() - {"type", *_MARKERS}):
            yield from _leaves(value[inner], inner)
    elif value is not None:
        yield key, _spelt(value)


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _cites(block: Any) -> bool:
    return dig(block, "citations", "enabled") is True


def other(kind: Kind, block: Json) -> Block:
    return Block(kind, canonical(block), cited=_cites(block))


def spoken_by(name: Any, blocks: Blocks) -> Blocks:
    """A message's blocks, the first of which carries the message's `name`."""
    for block in blocks:
        if name and isinstance(block, Block):
            block.speaker, name = str(name), None
        yield block


def content(kind: Kind, parts: Any, read_other: Reader | None = None) -> Blocks:
    """A message's content, where a string is shorthand for one text part."""
    for part in [parts] if isinstance(parts, (str, dict)) else parts or ():
        if isinstance(part, str):
            yield from [Block(kind, part)] if part else ()
            continue
        if isinstance(part.get("text"), str):
            yield Block(kind, part["text"])
        elif _MEDIA_TYPE.search(str(part.get("type"))):
            yield media(part)
        elif read_other:
            yield from read_other(part)
        else:
            yield other(kind, part)
        yield from marks(part)


def tool_call(call_id: Any, name: Any, arguments: Any, text: str | None = None) -> Block:
    """`text` is the whole call, where that is more than these three."""
    fields = {Field.ID: call_id, Field.NAME: name, Field.ARGUMENTS: arguments}
    pieces = [Piece(field, _spelt(value)) for field, value in fields.items() if value is not None]
    return Block(Kind.TOOL_CALL, text or f"{call_id} {name} {arguments}", pieces=pieces)


def tool_result(call_id: Any, content: Iterable[Block | Mark]) -> Blocks:
    """One segment for a tool's whole result, followed by any marker that was inside it."""
    inside = list(content)
    blocks = [block for block in inside if isinstance(block, Block)]
    texts = [str(call_id), *[block.text for block in blocks]]
    size = sum([len(b.text.encode()) if b.size is None else b.size for b in blocks])
    pieces = [Piece(Field(b.name), b.text, b.size) for b in blocks if b.kind is Kind.MEDIA]
    if pieces:
        words = "\n".join([block.text for block in blocks if block.kind is not Kind.MEDIA])
        pieces = [Piece(Field.ID, texts[0]), Piece(Field.CONTENT, words), *pieces]
    cited = any(block.cited for block in blocks)
    yield Block(Kind.TOOL_RESULT, "\n".join(texts), size=size, pieces=pieces, cited=cited)
    yield from [mark for mark in inside if isinstance(mark, Mark)]
