"""Reads claude-trace's logs, which nest each body in an object with its URL and headers."""

import msgspec
from msgspec import Raw

from cachewhy import formats
from cachewhy_collector.recordings import recording
from cachewhy_collector.recordings.files import Item
from cachewhy_collector.recordings.recording import Record


def is_pair(item: Item) -> bool:
    return {"url", "method"} <= _side(item, "request").fields.keys()


def record(item: Item) -> Record | None:
    """None if it is no LLM call. Raises ValueError if it is malformed, or has no response."""
    request, response = _side(item, "request"), _side(item, "response")
    if not formats.is_watched(str(request.get("method")).upper(), str(request.get("url"))):
        return None
    if not response.fields:
        raise ValueError("The request got no response")
    fields = {
        "url": request.fields["url"],
        "time": request.fields.get("timestamp"),
        "request_headers": request.fields.get("headers"),
        "request_body": request.fields.get("body"),
        "status": response.fields.get("status_code"),
        "response_headers": response.fields.get("headers"),
        "response_body": response.fields.get("body_raw") or response.fields.get("body"),
    }
    found = recording.of({name: raw for name, raw in fields.items() if raw is not None})
    match request.get("timestamp"), response.get("timestamp"):
        case (int() | float() as asked, int() | float() as answered) if 0 < answered - asked < 3600:
            found.duration = answered - asked
    return found


def _side(item: Item, name: str) -> Item:
    raw = item.fields.get(name)
    if raw is None or memoryview(raw)[0] != ord("{"):
        return Item(item.line)
    return Item(item.line, msgspec.json.decode(raw, type=dict[str, Raw]))
