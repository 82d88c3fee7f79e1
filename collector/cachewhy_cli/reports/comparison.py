"""Two recordings side by side."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from cachewhy_cli.reports import amounts
from cachewhy_cli.reports.document import Block, Heading, Paragraph, Table
from cachewhy_cli.reports.totals import Loss, ReportTotals
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.budget import LOSS_UNKNOWN
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.recordings.analysis import Report

_NOTICEABLE = 0.0005

Status = Literal["new", "remains", "gone", "unknown"]


class FindingChange(Struct, kw_only=True):
    service: str
    cause: Cause
    source: str
    status: Status
    before: Loss | None
    after: Loss | None


class Comparison(Struct):
    before: ReportTotals
    after: ReportTotals
    findings: list[FindingChange]

    @property
    def spend_change(self) -> float | None:
        """As a share of what a call cost before, since recordings differ in length."""
        was, now = self.before.spend_per_call, self.after.spend_per_call
        return now / was - 1 if was and now is not None else None


def compare(before: Report, after: Report) -> Comparison:
    was, now = _grouped(before), _grouped(after)
    comparison = Comparison(ReportTotals.of(before), ReportTotals.of(after), [])
    for key in sorted(now | was, key=lambda key: (key in was) + (key not in now)):
        status: Status = "remains"
        if key not in was:
            status = "new" if comparison.before.loss else "unknown"
        elif key not in now:
            status = "gone" if comparison.after.loss else "unknown"
        service, cause, source = key
        found = [*was.get(key, ()), *now.get(key, ())]
        comparison.findings.append(
            FindingChange(
                service=service,
                cause=cause,
                source=found[0].source if len({f.source for f in found}) == 1 else source,
                status=status,
                before=Loss.of(was[key]) if key in was else None,
                after=Loss.of(now[key]) if key in now else None,
            )
        )
    return comparison


def section(comparison: Comparison) -> Iterator[Block]:
    before, after = sides = comparison.before, comparison.after
    yield Heading("Before and after")
    movements = f"{_spending(comparison)} {_movement(before.hit_rate, after.hit_rate)}"
    yield Paragraph(movements, warning=(comparison.spend_change or 0) >= _NOTICEABLE)
    rows = [
        ["Calls", *(f"{side.calls:,}" for side in sides)],
        ["Spend on input", *(amounts.spent(side.spend, side.spend_is_partial) for side in sides)],
        ["Spend per call", *(amounts.spent(side.spend_per_call) for side in sides)],
        ["A month at this rate", *(amounts.spent(side.monthly_spend) for side in sides)],
        ["Saved by reads", *(amounts.spent(side.saved) for side in sides)],
        ["Added by writes", *(amounts.spent(side.write_cost) for side in sides)],
        ["Hit rate", *(amounts.hit_rate(side.hit_rate) for side in sides)],
        ["Lost tokens", *(amounts.lost(side.loss) for side in sides)],
        ["Lost per call", *map(_lost_per_call, sides)],
        ["Money lost", *(amounts.cost(side.loss) for side in sides)],
    ]
    yield Table(["", "Before", "After"], rows, numeric=(1, 2))
    if gaps := amounts.left_out(before):
        yield Paragraph(f"The earlier recording has {gaps}.", warning=True)
    if comparison.findings:
        columns = ["Finding", "Status", "Lost before", "Lost after"]
        yield Table(columns, list(map(_row, comparison.findings)), numeric=(2, 3))


def _grouped(report: Report) -> dict[tuple[str, Cause, str], list[Finding]]:
    # Each analysis hashes under a key of its own, so findings are matched by name and not by id.
    groups: dict[tuple[str, Cause, str], list[Finding]] = defaultdict(list)
    for finding in report.findings:
        groups[finding.service, finding.cause, finding.example.blame.name].append(finding)
    return dict(groups)


def _spending(comparison: Comparison) -> str:
    if (change := comparison.spend_change) is None:
        return "Spend cannot be compared, because calls lack a price or their counts."
    if abs(change) < _NOTICEABLE:
        return "Spend on input stayed the same."
    return f"Spend on input {'rose' if change > 0 else 'fell'} by {amounts.change(change)} a call."


def _movement(before: float | None, after: float | None) -> str:
    if before is None or after is None:
        return "The hit rates cannot be compared, because one is unknown."
    points = round(100 * (after - before), 1)
    if not points:
        return "The hit rate stayed the same."
    return f"The hit rate {'rose' if points > 0 else 'fell'} by {abs(points):.1f} points."


def _lost_per_call(totals: ReportTotals) -> str:
    if totals.loss is None:
        return "unknown"
    calls = totals.judged_calls - totals.unknown_calls
    return amounts.tokens(-(-totals.loss.tokens // calls), totals.loss.estimated)


def _row(change: FindingChange) -> list[str]:
    name = f"{change.source} ({', '.join(filter(None, [change.cause, change.service]))})"
    return [name, change.status, _cell(change, change.before), _cell(change, change.after)]


def _cell(change: FindingChange, loss: Loss | None) -> str:
    if loss is None:
        return "unknown" if change.status == "unknown" else "–"
    return amounts.lost(None if change.cause in LOSS_UNKNOWN else loss)
