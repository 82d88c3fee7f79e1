"""What a report says, and in which order."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from cachewhy_cli.reports import amounts, comparison, findings
from cachewhy_cli.reports.comparison import Comparison
from cachewhy_cli.reports.document import Block, Fields, Heading, Paragraph, Table
from cachewhy_cli.reports.gates import Gate
from cachewhy_cli.reports.totals import Loss, ReportTotals
from cachewhy_collector.diagnosis.budget import LOSS_UNKNOWN, Budget
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.recordings.analysis import CallReport, Report, Share
from cachewhy_dashboard.figures import counted, money, percent
from cachewhy_dashboard.views.words import EXCUSED

_MOST_ROWS = 20
_FROM_LOGS = (
    "came from session logs, which hold counts and no request. They can show expiry, a changed "
    "model, compaction, subagents and the provider's own reason. They cannot show which text "
    "changed or where markers stood, and they leave out some calls. Money is at API prices."
)
MEANINGS = {
    Cause.HIT: "Read what could be expected",
    Cause.COLD: "Nothing earlier to reuse",
    Cause.COMPACTION: "History was replaced, once",
    Cause.FAILED: "The request failed",
    Cause.DRIFT: "Earlier content changed",
    Cause.PARAMETER: "The model or a setting changed",
    Cause.MARKER: "A marker was absent, misplaced or ignored",
    Cause.EXPIRED: "The entry outlived its lifetime",
    Cause.CONCURRENT: "The entry was still being written",
    Cause.ROUTE: "Sent to another cache",
    Cause.TOO_SHORT: "Under the model's minimum",
    Cause.PROVIDER: "Nothing that was recorded explains it",
    Cause.UNREPORTED: "No usable cache counts",
    Cause.UNKNOWN: "Cannot be compared with earlier calls",
}


def contents(
    report: Report, compared: Comparison | None = None, gates: Sequence[Gate] = ()
) -> Iterator[Block]:
    blocks = [
        Heading("Prompt cache report", level=1),
        *_several_keys(report),
        *(
            Paragraph(f"The fix string “{each.string}” {each.trouble}.", warning=True)
            for each in report.fix_strings
            if each.trouble
        ),
        *(Paragraph(str(gate), warning=not gate.passed) for gate in gates),
        *(comparison.section(compared) if compared else ()),
        *([Heading("The later recording")] if compared else ()),
        *_summary(report),
        *findings.section(report),
        *(block for plan in report.plans for block in findings.plan_section(plan)),
        *(_shares("Agent", report.agents) if report.agents[1:] else ()),
        *(_shares("Tag", report.tags) if report.tags else ()),
        *_causes(report),
        *_provider_diagnoses(report.calls),
        *_skipped(report),
    ]
    for block in blocks:
        if isinstance(block, Table) and (more := len(block.rows) - _MOST_ROWS) > 0:
            yield Table(block.columns, block.rows[:_MOST_ROWS], block.numeric)
            yield Paragraph(f"And {more:,} more, which --json lists.")
        else:
            yield block


def _several_keys(report: Report) -> Iterator[Block]:
    for finding in report.findings:
        if finding.is_several_keys:
            subject = f"The calls of {finding.service}" if finding.service else "The calls"
            yield Paragraph(
                f"{subject} come under several hash keys, so the loss below may be too low. "
                f"{finding.advice.title}.",
                warning=True,
            )


def _summary(report: Report) -> Iterator[Block]:
    totals, tokens = ReportTotals.of(report), report.totals
    loss, files = totals.loss, {call.file for call in report.calls}
    rate, lost, cost = amounts.hit_rate(totals.hit_rate), amounts.lost(loss), amounts.cost(loss)
    if totals.hit_rate is not None:
        rate += f" of {totals.prompt_tokens:,} prompt tokens"
    if loss and loss.tokens:
        lost += " tokens"
        cost += "" if loss.cost is not None else ": give the model's prices with --rules"
    elif loss and (totals.unknown_calls or totals.unreported_calls):
        lost = "unknown: none was found in the calls that could be judged"
    elif loss:
        lost = "none was found, but much is excused" if tokens.much_is_excused else "nothing"
    yield Fields(
        [
            ("Hit rate", rate),
            ("Lost", lost),
            ("Money lost", cost if loss is None or loss.tokens else ""),
            ("Findings", f"{len(report.findings) or 'none'}"),
            ("Spend", _spend(totals)),
            ("Tokens", _budget(tokens) if tokens.prompt_tokens else ""),
            ("Traffic", f"{counted(totals.calls, 'call')} in {counted(len(files), 'file')}"),
        ]
    )
    if tokens.much_is_excused:
        share = percent(tokens.excused_tokens / tokens.prompt_tokens)
        yield Paragraph(f"{share} of the prompt tokens {EXCUSED}.", warning=True)
    if gaps := amounts.left_out(totals):
        yield Paragraph(f"Not judged: {gaps}.", warning=True)
    if totals.logged_calls:
        yield Paragraph(f"{counted(totals.logged_calls, 'call')} {_FROM_LOGS}", warning=True)


def _spend(totals: ReportTotals) -> str:
    if totals.spend is None:
        return "unpriced" if totals.prompt_tokens else "unknown"
    month = "It is too brief to project a month."
    if totals.monthly_spend is not None:
        month = f"At this rate that is {money(totals.monthly_spend)} a month."
    writes = f", and writes added {money(totals.write_cost)}" if totals.write_cost else ""
    return (
        f"{amounts.spent(totals.spend, totals.spend_is_partial)} on input. "
        f"Reads saved {amounts.spent(totals.saved)}{writes}. {month}"
    )


def _shares(title: str, shares: Sequence[Share]) -> Iterator[Block]:
    rows = [
        [
            ", ".join(filter(None, [share.name, share.service])),
            f"{sums.calls:,}",
            amounts.hit_rate(sums.hit_rate),
            amounts.spent(sums.known_spend, sums.spend_is_partial),
            amounts.cost(Loss.summed(sums)),
        ]
        for share in shares
        if (sums := share.totals)
    ]
    yield Heading(f"Spend by {title.lower()}")
    yield Table([title, "Calls", "Hit rate", "Spend", "Lost"], rows, numeric=(1, 2, 3, 4))


def _budget(tokens: Budget) -> str:
    unjudged = f" + {tokens.unjudged_tokens:,} not judged" if tokens.unjudged_tokens else ""
    return (
        f"{tokens.read_tokens:,} read + {tokens.new_tokens:,} new + "
        f"{tokens.excused_tokens:,} excused + {tokens.lost_tokens:,} lost{unjudged}"
    )


def _causes(report: Report) -> Iterator[Block]:
    lost = Counter[Cause]()
    for finding in report.findings:
        lost[finding.cause] += finding.lost_tokens
    lost[Cause.DRIFT] += report.totals.lost_tokens - lost.total()  # Not yet attributed.
    rows = [
        [cause, f"{len(group):,}", _lost(cause, lost[cause], group), MEANINGS[cause]]
        for cause in sorted(Cause, key=lambda cause: -lost[cause])
        if (group := [call for call in report.calls if cause in call.causes])
    ]
    yield Heading("Calls by cause")
    yield Table(["Cause", "Calls", "Lost tokens", "Meaning"], rows, numeric=(1, 2))
    if several := sum(len(call.causes) > 1 for call in report.calls):
        yield Paragraph(f"{counted(several, 'call')} had several causes, which share the loss.")


def _lost(cause: Cause, tokens: int, calls: Sequence[CallReport]) -> str:
    if cause in LOSS_UNKNOWN:
        return "unknown"
    if cause in (Cause.FAILED, Cause.COMPACTION):
        return "not counted"
    return amounts.tokens(tokens, any(call.estimated for call in calls))


def _provider_diagnoses(calls: Sequence[CallReport]) -> Iterator[Block]:
    groups: dict[tuple[str, Cause], list[CallReport]] = defaultdict(list)
    for call in calls:
        if call.provider_diagnosis:
            groups[call.provider_diagnosis, call.cause].append(call)
    if rows := [
        [theirs, ours, f"{len(group):,}", f"{findings.place(group[0])}: {group[0].evidence}"]
        for (theirs, ours), group in groups.items()
    ]:
        yield Heading("The provider's own diagnosis")
        yield Table(["Provider", "cachewhy", "Calls", "First"], rows, numeric=(2,))


def _skipped(report: Report) -> Iterator[Block]:
    if rows := [[f"{s.file}, line {s.line}", s.reason] for s in report.skipped]:
        yield Heading("Skipped records")
        yield Table(["Where", "Why"], rows)
