"""Reads and sets the fields that requests of every API may have."""

from cachewhy.layout.values import Json


def is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer") and "content" in message


def held_history(request: Json) -> str | None:
    """The field by which the request goes on from a history that only the server has."""
    names = ("previous_response_id", "conversation", "thread")
    return next((name for name in names if setting(request, name)), None)


def setting(request: Json, name: str) -> Json | None:
    """A top-level field, which a client that does not know it is given through `extra_body`."""
    return (request.get("extra_body") or {}).get(name) or request.get(name) or None


def set_cache_option(request: Json, name: str, value: str) -> None:
    options = {**(setting(request, "prompt_cache_options") or {}), name: value}
    holder(request, "prompt_cache_options")["prompt_cache_options"] = options


def holder(request: Json, name: str) -> Json:
    """Where to change a top-level field. The caller's `extra_body` stays as it is."""
    if name in (request.get("extra_body") or {}):
        request.pop(name, None)
        request["extra_body"] = extra = dict(request["extra_body"])
        return extra
    return request


def with_field(request: Json, key: str, value: object) -> Json:
    """Set a field, or take it away if all that it held has gone."""
    if value:
        request[key] = value
    elif request.get(key):
        del request[key]
    return request


def lifetime(ttl: str) -> Json:
    # Models that have only the default lifetime refuse the field.
    return {} if ttl == "5m" else {"ttl": ttl}
