"""Markdown tables, and how a figure stands against its target."""

from collections.abc import Iterable, Sequence
from statistics import median, quantiles


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as soon as it is known."""
    print(f"\n### {title}\n\n{_line(header)}\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(_line(row), flush=True)


def note(text: str) -> None:
    print(f"\n{text}", flush=True)


def duration(seconds: float) -> str:
    if abs(seconds) < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    if seconds < 1:
        return f"{seconds * 1e3:.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"
    return f"{seconds:.2f} s"


def spread(seconds: Sequence[float]) -> str:
    """The median, and half the distance between the quartiles."""
    low, _, high = quantiles(seconds, n=4, method="inclusive")
    return f"{duration(median(seconds))} ± {duration((high - low) / 2)}"


def met(holds: bool) -> str:
    return "yes" if holds else "**no**"


def ratio(advantage: float, target: float) -> tuple[str, str, str]:
    """The cells for how many times better cachewhy is, should be, and whether it is."""
    return f"{advantage:.2f}×", f"{target:g}×", met(advantage >= target)


def _line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"
