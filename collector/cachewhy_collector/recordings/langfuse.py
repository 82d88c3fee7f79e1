"""Reads Langfuse's exports, from its tables, its API or blob storage, as the spans they were."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from xxhash import xxh3_128_hexdigest

from cachewhy.formats.wire import Json
from cachewhy_collector.ingest.emitters import langfuse
from cachewhy_collector.ingest.emitters.span import OtherSpan
from cachewhy_collector.recordings.files import Item
from cachewhy_collector.recordings.sessions.log import seconds

_LISTS = ("observations", "data")
_OWNERS = ("trace_id", "traceId", "project_id", "projectId")
# Of observations, of traces and of scores. Other logs have ids of traces too.
_MARKS = ("start_time", "startTime", "bookmarked", "data_type", "dataType")
_TRACE_ID = re.compile(r"[0-9a-f]{32}")
# A table has no null.
_ABSENT = (None, "", "\\N", "null")


def is_export(item: Item) -> bool:
    """A row of observations, traces or scores, a trace with its observations, or an API's page."""
    names = item.fields.keys()
    is_row = "id" in names and not names.isdisjoint(_OWNERS) and not names.isdisjoint(_MARKS)
    return is_row or "observations" in names or names == {"data", "meta"}


def generations(item: Item) -> Iterator[Json]:
    """Each under the names of the API, in lower case."""
    lists = [rows for name in _LISTS if isinstance(rows := item.get(name), list)]
    for row in lists[0] if lists else [{name: item.get(name) for name in item.fields}]:
        if isinstance(row, dict) and _plain(row.get("type")) == "GENERATION":
            named = {name.replace("_", "").lower(): _plain(value) for name, value in row.items()}
            yield {name: value for name, value in named.items() if value not in _ABSENT}


def span(row: Json) -> tuple[OtherSpan, dict[str, Any]]:
    """The span, and its call's place. Raises ValueError if the row is malformed."""
    attributes = {
        langfuse.MODEL: row.get("model") or row.get("providedmodelname"),
        langfuse.USAGE: _counts(row.get("usagedetails") or row.get("usage")),
        "langfuse.observation.input": _text(row.get("input")),
        "langfuse.environment": row.get("environment"),
        "langfuse.release": row.get("release"),
        "session.id": row.get("sessionid"),
    }
    made = OtherSpan(
        name="generation",
        attributes={name: value for name, value in attributes.items() if value},
        scope="a Langfuse export",
        scope_version="",
        failed=row.get("level") == "ERROR",
        dropped_attributes=False,
    )
    if "starttime" not in row:
        raise ValueError("it has no start time")
    start, end = (_time(row.get(name, row["starttime"])) for name in ("starttime", "endtime"))
    trace = str(row.get("traceid"))
    return made, {
        "id": xxh3_128_hexdigest(f"{trace} {row.get('id')}".encode()),
        "trace_id": trace if _TRACE_ID.fullmatch(trace) else xxh3_128_hexdigest(trace.encode()),
        "started": start,
        "duration_seconds": end - start if end > start else None,
    }


def _plain(value: Any) -> Any:
    """Some exports write every cell as JSON, strings included."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return msgspec.json.decode(value)
    return value


def _counts(usage: Any) -> Any:
    """ClickHouse writes a map in single quotes, and may write its numbers as strings."""
    if isinstance(usage, str):
        usage = msgspec.json.decode(usage.replace("'", '"'))
    if not isinstance(usage, dict):
        return usage
    return {name: int(n) if str(n).isdecimal() else n for name, n in usage.items()}


def _text(value: Any) -> str:
    with suppress(ValueError):
        value = msgspec.json.decode(value) if isinstance(value, str) else value
    return msgspec.json.encode(value).decode() if isinstance(value, list | dict) else ""


def _time(value: Any) -> float:
    return seconds(datetime.fromisoformat(str(value)))
