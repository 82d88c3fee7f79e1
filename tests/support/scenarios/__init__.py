"""Stretches of traffic with a known fault, or none. They are model-labelled from how each is built.

`CATALOGUE[name](seed)` gives a `Scene` with `records` and `labels`; `faults` judges a report on it.
"""

from . import head, healthy, history, request
from .judge import faults
from .scene import CATALOGUE

__all__ = ["CATALOGUE", "faults", "head", "healthy", "history", "request"]
