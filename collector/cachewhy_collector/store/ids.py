"""A call's id begins with its start time, so a range of ids is a range of time."""

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

_TIME_DIGITS = 14
_MILLION = 1_000_000


def call_id(started_ns: int, span: bytes) -> str:
    """The same for a span that is sent twice."""
    return f"{started_ns // 1000:0{_TIME_DIGITS}x}{xxh3_64_hexdigest(span)[:12]}"


def first_id(second: int) -> str:
    """Sorts before every call that started in this second, and after all earlier ones."""
    return f"{max(second, 0) * _MILLION:0{_TIME_DIGITS}x}"


def id_at(seconds: float) -> str:
    """Sorts before the calls that started in this microsecond, and after all earlier ones."""
    return f"{round(seconds * _MILLION):0{_TIME_DIGITS}x}"


def start_of(id: str) -> float:
    return int(id[:_TIME_DIGITS], 16) / _MILLION


def second_of(id: str) -> int:
    return int(id[:_TIME_DIGITS], 16) // _MILLION


def minute_of(id: str) -> int:
    return second_of(id) // 60


def key_of(content: bytes) -> int:
    """A signed 64-bit hash, which both databases can store."""
    return xxh3_64_intdigest(content) - 2**63


def digest(id: str | None) -> int | None:
    """What stands for a trace or a response in an index."""
    return conversation_digest(id) if id else None


def conversation_digest(id: str) -> int:
    return key_of(id.encode(errors="replace"))
