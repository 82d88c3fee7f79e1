"""A report as JSON."""

from collections.abc import Iterator

import msgspec

from cachewhy_collector.analysis import Report
from cachewhy_dashboard.reports.comparison import Comparison

_CALLS_AT_ONCE = 1000


def pieces(report: Report, compared: Comparison | None) -> Iterator[bytes]:
    """One line, in pieces: the calls of a large recording would take more memory than the rest."""
    fields = msgspec.structs.asdict(report) | ({"comparison": compared} if compared else {})
    calls = report.calls
    del fields["calls"]
    yield msgspec.json.encode(fields).removesuffix(b"}") + b',"calls":['
    for start in range(0, len(calls), _CALLS_AT_ONCE):
        yield b"," * bool(start) + msgspec.json.encode(calls[start : start + _CALLS_AT_ONCE])[1:-1]
    yield b"]}\n"
