"""Diagnoses recordings in one pass, with no collector and no database."""

import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cachewhy.call import Call, Unseen
from cachewhy.outline import Capture
from cachewhy_collector import prices
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.findings import Finding, findings
from cachewhy_collector.diagnosis.plan import SAMPLE_CALLS, Plan, plan
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.tally import Tally, tallies
from cachewhy_collector.diagnosis.verdict import Cause, Verdict
from cachewhy_collector.ingest import traffic
from cachewhy_collector.ingest.names import Shown
from cachewhy_collector.ingest.traffic import Recorded, Skipped


class CallReport(Struct, kw_only=True):
    file: str
    index: int
    model: str
    cause: Cause
    evidence: str
    lost_tokens: int
    estimated: bool
    prompt_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    provider_diagnosis: str | None
    unseen: tuple[Unseen, ...]


class Report(Struct):
    hit_rate: float | None
    calls: list[CallReport]
    findings: list[Finding]
    # One for each service.
    plans: list[Plan]
    skipped: list[Skipped]


# Takes a verb, how many calls it is done for, and their total if that is known.
Progress = Callable[[str, int, int | None], None]


def analyze(
    paths: Sequence[Path],
    capture: Capture = Capture.TEXT,
    rules: Rules | None = None,
    progress: Progress = lambda *_: None,
) -> Report:
    """Treats the files as one stream of traffic. Raises UnusableInput if it is empty."""
    rules = rules or Rules()
    read = traffic.read(
        paths, secrets.token_bytes(), Shown.at(capture), lambda n: progress("read", n, None)
    )
    recorded = [
        replace(record, call=replace(record.call, id=f"{number:09}"))
        for number, record in enumerate(read.records)
    ]
    calls = [record.call for record in sorted(recorded, key=lambda record: record.order)]
    services = {call.service for call in calls}
    diagnosers = {service: Diagnoser(read.outlines, rules) for service in services}
    verdicts = {}
    for call in calls:
        verdicts[call.id] = diagnosers[call.service].diagnose(call)
        progress("diagnosed", len(verdicts), len(calls))
    found = _findings(calls, verdicts, rules)
    plans = (_plan(service, calls, verdicts, found, rules) for service in sorted(diagnosers))
    return Report(
        hit_rate=_hit_rate(calls),
        calls=[_call_report(record, verdicts[record.call.id]) for record in recorded],
        findings=found,
        plans=[made for made in plans if made and made.steps],
        skipped=read.skipped,
    )


def _findings(calls: list[Call], verdicts: dict[str, Verdict], rules: Rules) -> list[Finding]:
    found: list[Tally] = []
    written: Counter[tuple[str, str]] = Counter()
    for call in calls:
        verdict = verdicts[call.id]
        cost = prices.cost_of_lost_token(call, verdict.lost_tokens, rules.of(call))
        found += tallies(call, verdict, cost)
        written[call.service, call.served_model] += call.usage.cache_write_tokens or 0
    return findings(found, rules, written)


def _plan(
    service: str,
    calls: list[Call],
    verdicts: dict[str, Verdict],
    found: list[Finding],
    rules: Rules,
) -> Plan | None:
    own = [call for call in calls if call.service == service]
    latest = {verdicts[call.id].conversation for call in own[-SAMPLE_CALLS // 2 :]}
    whole = [call for call in own if verdicts[call.id].conversation in latest][-SAMPLE_CALLS:]
    return plan([prices.sampled(call, verdicts[call.id], rules) for call in whole], found)


def _hit_rate(calls: Sequence[Call]) -> float | None:
    counts = [(c.usage.cache_read_tokens, c.usage.prompt_tokens) for c in calls]
    reported = [(read, prompt) for read, prompt in counts if read is not None and prompt]
    return sum(r for r, _ in reported) / sum(p for _, p in reported) if reported else None


def _call_report(record: Recorded, verdict: Verdict) -> CallReport:
    call, usage = record.call, record.call.usage
    return CallReport(
        file=record.file,
        index=record.index,
        model=call.served_model,
        cause=verdict.cause,
        evidence=verdict.evidence,
        lost_tokens=verdict.lost_tokens,
        estimated=verdict.estimated,
        prompt_tokens=usage.prompt_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        provider_diagnosis=call.provider_diagnosis,
        unseen=call.unseen,
    )
