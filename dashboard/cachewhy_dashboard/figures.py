"""Numbers as people read them. Nothing that is not zero is rounded to zero."""

import re
from datetime import UTC, datetime

from markupsafe import Markup


def money(dollars: float) -> str:
    """One call often costs under a cent, so such amounts get more digits."""
    if dollars < 0:
        return f"−{money(-dollars)}" if dollars <= -0.00005 else money(0)
    if 0 < dollars < 0.01:
        return "<$0.0001" if dollars < 0.00005 else f"${dollars:.4f}"
    return f"${dollars:,.0f}" if dollars >= 1000 else f"${dollars:,.2f}"


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}".replace(".0%", "%")


def compact(count: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= max(size * 0.9995, 10_000):
            return f"{count / size:.3g}{unit}"
    return f"{count:,.0f}"


def size(count: int) -> str:
    return f"{count:,} B" if count < 1000 else f"{count / 1000:,.1f} kB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def breakable(name: str) -> Markup:
    """A path or an identifier, which may wrap between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[/:_])", name))


def time(moment: datetime, style: str = "minute") -> Markup:
    """In UTC, until the page's script puts it in the viewer's zone."""
    element = Markup('<time datetime="{}" data-style="{}">{}</time>')
    year = "" if moment.year == datetime.now(UTC).year else f" {moment.year},"
    return element.format(moment.isoformat(), style, f"{moment:%b %d,{year} %H:%M} UTC")
