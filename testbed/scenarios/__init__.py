"""Stretches of traffic with a known fault, or none. They are model-labelled from how each is built.

`CATALOGUE[name](seed)` gives a `Scene` with `records` and `labels`; `faults` judges a report on it.
"""

from . import (
    density,
    head,
    healthy,
    hidden,
    history,
    lookalikes,
    request,
    servers,
    sources,
    steady,
    timing,
)
from .judge import faults
from .scene import CATALOGUE

__all__ = [
    "CATALOGUE",
    "density",
    "faults",
    "head",
    "healthy",
    "hidden",
    "history",
    "lookalikes",
    "request",
    "servers",
    "sources",
    "steady",
    "timing",
]
