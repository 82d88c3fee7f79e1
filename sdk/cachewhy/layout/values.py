"""Copies and digests of the JSON-like values that a request is made of."""

import json
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

Json = dict[str, Any]

MARKER_KEYS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
_encode = json.JSONEncoder(sort_keys=True, default=repr, check_circular=False).encode


def plain(value: Any) -> Any:
    """Copy `value` into fresh dicts and lists, with response objects as a client sends them."""
    if isinstance(value, str):
        return value
    if isinstance(value, (dict, Mapping)):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if hasattr(value, "model_dump"):
        local_fields = getattr(value, "__api_exclude__", None)
        return value.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude=local_fields
        )
    return value


def digest(value: Any) -> str:
    """Identify `value` whatever its markers, key order and nulls, which storage often changes."""
    return blake2b(_encode(_canonical(value)).encode(), digest_size=8).hexdigest()


def _canonical(value: Any) -> Any:
    if isinstance(value, list):
        items = [item for item in map(_canonical, value) if item != {}]
        return items[0]["text"] if len(items) == 1 and _is_text_block(items[0]) else items
    if isinstance(value, dict):
        return {
            key: _canonical(item)
            for key, item in value.items()
            if item is not None and key not in MARKER_KEYS
        }
    return value


def _is_text_block(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"type", "text"}
