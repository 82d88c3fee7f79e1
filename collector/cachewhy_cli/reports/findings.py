"""The findings, and the plan for fixing them."""

from collections.abc import Callable, Iterator

from cachewhy_cli.reports import amounts
from cachewhy_cli.reports.document import Block, Code, Fields, Heading, Paragraph, Table
from cachewhy_cli.reports.totals import Loss
from cachewhy_collector.diagnosis.advice import applying
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.advice.plan import Outcome, Plan, Step
from cachewhy_collector.diagnosis.budget import LOSS_UNKNOWN
from cachewhy_collector.diagnosis.causes import wording
from cachewhy_collector.diagnosis.diff import diffs
from cachewhy_collector.diagnosis.verdict import Fix
from cachewhy_collector.recordings.analysis import CallReport, Report
from cachewhy_dashboard.figures import counted, money, percent

_IN_FULL = 10


def section(report: Report) -> Iterator[Block]:
    if not report.findings:
        return
    yield Heading("Findings, dearest first")
    numbered = list(enumerate(report.findings, 1))
    for number, finding in numbered[:_IN_FULL]:
        yield Heading(_title(number, finding), level=3)
        # An analysis numbers its calls in the order that it lists them.
        yield from _details(
            finding, report.calls[int(finding.example.call)], bool(report.agents[1:])
        )
    if rows := [
        [_title(n, f), _loss(f), f.fix if f.offered else Fix.NONE] for n, f in numbered[_IN_FULL:]
    ]:
        yield Heading("Smaller findings", level=3)
        yield Table(["Finding", "Lost", "Fix"], rows)


def plan_section(plan: Plan) -> Iterator[Block]:
    yield Heading(f"Plan for {plan.service}" if plan.service else "Plan")
    if plan.steps:
        together, month = plan.together, ""
        if together.saving and plan.to_month:
            saving = money(together.saving * plan.to_month)
            month = f" At this rate they save {saving} a month."
        yield Paragraph(
            f"Predicted by replaying {counted(plan.calls, 'call')} with each fix applied. The hit "
            f"rate was {percent(plan.hit_rate)}, and with every step would be about "
            f"{_between(percent, together.hit_rate_low, together.hit_rate_high)}.{month}"
        )
        named = len({step.agent for step in plan.steps}) > 1
        rows = [[_step(s, named), predicted(s.alone), predicted(s.cumulative)] for s in plan.steps]
        yield Table(["Fix, in the best order", "Alone", "With those above"], rows)
    for step in plan.steps:
        if step.waits_for:
            others = wording.listed([f"“{source}”" for source in step.waits_for])
            yield Paragraph(f"Fixing “{step.source}” pays only after {others}.")
    if applied := plan.applied:
        alone, spread = predicted(applied.one_process), predicted(applied.spread)
        yield Paragraph("These strings make fixes with no other change to the application:")
        yield from _applying(applied.strings)
        yield Fields(
            [("With them", alone)]
            if alone == spread
            else [("In one process", alone), ("Spread over several", spread)]
        )
    if plan.left_out:
        yield Paragraph(f"It leaves out {counted(len(plan.left_out), 'finding')}:")
        yield Table(["Finding", "Why"], [[each.source, each.why] for each in plan.left_out])


def _step(step: Step, named: bool) -> str:
    fixes = ", together with ".join(
        f"{each.source}: {each.fix}" for each in [step, *step.along_with]
    )
    return f"{fixes} ({step.agent_name})" if named else fixes


def place(call: CallReport) -> str:
    return f"{call.file}, record {call.index + 1}"


def lines_of_code(locations: list[str], is_at_call_site: bool) -> str:
    return " or ".join(locations) + ", where the call is made" * is_at_call_site


def _title(number: int, finding: Finding) -> str:
    return (
        f"{number}. {finding.source} ({', '.join(filter(None, [finding.cause, finding.service]))})"
    )


def _details(finding: Finding, call: CallReport, several_agents: bool) -> Iterator[Block]:
    advice, example = finding.advice, finding.example
    yield Paragraph(advice.verdict)
    yield Fields(
        [
            ("Lost", _loss(finding)),
            ("Agent", finding.agent_name if several_agents else ""),
            ("Code", lines_of_code(finding.locations, finding.is_at_call_site)),
            ("Called from", finding.called_from or ""),
            ("Latest", place(call)),
            ("Evidence", "" if example.evidence == advice.verdict else example.evidence),
            ("Provider says", call.provider_diagnosis or ""),
        ]
    )
    blame = example.blame
    if diff := diffs.lines(blame.removed_text, blame.added_text, blame.unquoted_lines):
        yield Code("diff", diff)
    fix = ", class ".join(filter(None, [finding.fix, finding.fix_class]))
    fixable = finding.offered
    yield Fields(
        [
            ("Fix", f"{advice.title} ({fix})" if fixable else advice.title),
            ("Why", "" if advice.why in (advice.verdict, example.evidence) else advice.why),
            ("Confidence", advice.confidence if fixable else ""),
            ("Risk", advice.risk),
            *(("Note", note) for note in advice.notes),
            (advice.framework, advice.how),
        ]
    )
    code = [Code(advice.language, advice.snippet.split("\n"))] if advice.snippet else []
    if advice.how or not finding.apply:
        yield from code
    if finding.apply:
        yield Paragraph(f"{'Or have' if advice.how else 'Have'} cachewhy make the fix:")
        yield from _applying([finding.apply])
    if finding.apply and code and not advice.how:
        yield Paragraph("Or make it in your own code:")
        yield from code


def _applying(strings: list[str]) -> Iterator[Block]:
    yield Code("python", [applying.in_python(strings)])
    yield Code("shell", [applying.in_shell(strings)])


def _loss(finding: Finding) -> str:
    loss, calls = Loss.of([finding]), counted(finding.calls, "call")
    if finding.cause in LOSS_UNKNOWN:
        return f"unknown, in {calls}"
    if not loss.tokens:
        return f"nothing that could be cached, in {calls}"
    return f"{amounts.lost(loss)} tokens in {calls}, {amounts.cost(loss)}"


def predicted(outcome: Outcome) -> str:
    rate = _between(percent, outcome.hit_rate_low, outcome.hit_rate_high)
    low, high = outcome.saving_low, outcome.saving_high
    if low is None or high is None:
        return f"{rate}, unpriced"
    if low < 0 < high:
        return f"{rate}, may save {money(high)} or cost {money(-low)}"
    if low < 0:
        return f"{rate}, costs {_between(money, abs(high), -low)}"
    saving = _between(money, low, high) if high else "nothing"
    return f"{rate}, saves {saving}{' and unpriced tokens' * outcome.partly_priced}"


def _between(spell: Callable[[float], str], low: float, high: float) -> str:
    return "–".join(dict.fromkeys([spell(low), spell(high)]))
