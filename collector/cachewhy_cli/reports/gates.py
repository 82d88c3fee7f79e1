"""The conditions that decide the exit status. What is unknown does not pass."""

from collections.abc import Sequence

from msgspec import Struct

from cachewhy.model.call import Unseen
from cachewhy_cli.reports.amounts import left_out
from cachewhy_cli.reports.comparison import Comparison
from cachewhy_cli.reports.totals import ReportTotals
from cachewhy_collector.diagnosis.budget import UNCOUNTED
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.recordings.analysis import Report
from cachewhy_dashboard.figures import counted

_IN_THE_REQUEST = (Cause.DRIFT, Cause.PARAMETER, Cause.MARKER, Cause.ROUTE)


class Gate(Struct):
    passed: bool
    reason: str

    def __str__(self) -> str:
        return f"Gate {'passed' if self.passed else 'FAILED'}: {self.reason}."


def judge(
    report: Report,
    min_hit_rate: float | None,
    fail_on: Sequence[Cause],
    compared: Comparison | None = None,
    max_spend_rise: float | None = None,
) -> list[Gate]:
    totals = ReportTotals.of(report)
    gates = [] if min_hit_rate is None else [_hit_rate(totals.hit_rate, min_hit_rate)]
    gates += [_cause(report, totals, cause) for cause in dict.fromkeys(fail_on)]
    if compared and max_spend_rise is not None:
        gates.append(_spend(compared.spend_change, max_spend_rise))
    for gate in gates:
        if gate.passed and (gaps := left_out(totals)):
            gate.reason += f", leaving aside {gaps}"
        if gate.passed and report.totals.much_is_excused:
            gate.reason += f", with {report.totals.excused_tokens:,} unread tokens excused"
    return gates


def _hit_rate(rate: float | None, least: float) -> Gate:
    wanted = f"{100 * least:g}%"
    if rate is None:
        return Gate(False, f"the hit rate is unknown, so it cannot be shown to reach {wanted}")
    # Rounded down, or a near miss would read as "80% is under 80%".
    shown = f"{round(rate * 1e6) // 100 / 100:g}%"
    if rate < least:
        return Gate(False, f"the hit rate of {shown} is under {wanted}")
    return Gate(True, f"the hit rate of {shown} is at least {wanted}")


def _spend(change: float | None, most: float) -> Gate:
    allowed = f"{100 * most:g}%"
    if change is None:
        return Gate(False, "spend is unknown, because calls lack a price or their counts")
    # Sums of the same calls in another order may differ in their last digit.
    if round(change, 9) > most:
        return Gate(False, f"spend on input rose by {100 * change:.3g}% a call, over {allowed}")
    return Gate(True, f"spend on input rose by no more than {allowed} a call")


def _cause(report: Report, totals: ReportTotals, cause: Cause) -> Gate:
    if calls := [call for call in report.calls if cause in call.causes]:
        hidden = sum(call.cause is not cause for call in calls)
        behind = f", {hidden:,} of them behind another" if hidden else ""
        return Gate(False, f"{counted(len(calls), 'call')} had the cause “{cause}”{behind}")
    if not totals.judged_calls and cause not in UNCOUNTED:
        return Gate(False, f"no call has usable cache counts, so “{cause}” cannot be ruled out")
    if totals.loss is None and cause not in UNCOUNTED:
        why = "no span has a whole prompt" if totals.promptless_calls else "no call was compared"
        return Gate(False, f"{why}, so “{cause}” cannot be ruled out")
    unseen = totals.unreported_calls + totals.unknown_calls
    if 2 * unseen > totals.calls and cause not in UNCOUNTED:
        why = f"{unseen:,} of {totals.calls:,} calls could not be judged"
        return Gate(False, f"{why}, so “{cause}” cannot be ruled out")
    unexplained = any(
        Cause.PROVIDER in c.causes and Unseen.PROMPT in c.unseen for c in report.calls
    )
    if unexplained and cause in _IN_THE_REQUEST:
        return Gate(
            False, f"a session log has unexplained misses, so “{cause}” cannot be ruled out"
        )
    return Gate(True, f"no call had the cause “{cause}”")
