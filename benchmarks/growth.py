"""Measures one thing at a size and at ten times that size."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from benchmarks import report

TARGET = 1.5
# Seconds for each unit, by the name of what was measured.
Costs = dict[str, float]


class Subject(NamedTuple):
    # Says what the size counts, with a {} for it.
    sized: str
    size: int
    unit: str
    measure: Callable[[int], Costs]


def table(title: str, subjects: Iterable[Subject]) -> None:
    header = "What", "Size", "CPU per", "At that size", "At ten times", "Ratio", "Target", "Met"
    report.table(title, header, (row for subject in subjects for row in _rows(subject)))


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _rows(subject: Subject) -> Iterator[tuple]:
    # What a process does only once would make the small size look dear, and the ratio good.
    runs = [subject.measure(subject.size) for _ in range(3)]
    for name, large in subject.measure(10 * subject.size).items():
        small = min(run[name] for run in runs)
        costs, ratio = map(report.duration, (small, large)), large / small
        verdict = f"{ratio:.2f}×", f"at most {TARGET}×", report.met(ratio <= TARGET)
        yield name, subject.sized.format(f"{subject.size:,}"), subject.unit, *costs, *verdict
