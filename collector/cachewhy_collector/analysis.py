"""Diagnoses recordings in one pass, with no collector and no database."""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from cachewhy.call import Call
from cachewhy.fingerprint import Fingerprinter
from cachewhy.outline import Capture, Outline
from cachewhy_collector import prices
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.findings import Finding, findings
from cachewhy_collector.diagnosis.plan import SAMPLE_CALLS, Plan, plan
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.tally import Tally, tallies
from cachewhy_collector.diagnosis.verdict import Cause, Verdict
from cachewhy_collector.ingest import recording
from cachewhy_collector.ingest.recording import UnusableInput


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


class Skipped(Struct):
    file: str
    line: int
    reason: str


class Report(Struct):
    hit_rate: float | None
    calls: list[CallReport]
    findings: list[Finding]
    # One for each service.
    plans: list[Plan]
    skipped: list[Skipped]


class _Recorded(Struct):
    file: str
    index: int
    call: Call
    # A record with no time stays behind the one before it.
    order: float


def analyze(
    paths: Sequence[Path], capture: Capture = Capture.TEXT, rules: Rules | None = None
) -> Report:
    """Treats the files as one stream of traffic. Raises UnusableInput if it is empty."""
    rules = rules or Rules()
    outlines: dict[int, Outline] = {}
    skipped: list[Skipped] = []
    recorded = list(_read(paths, capture, outlines, skipped))
    if not recorded:
        first = "".join(f" {s.file}, line {s.line}: {s.reason}." for s in skipped[:1])
        raise UnusableInput(
            "Found no LLM call. Each line should be a JSON object with url, request_body and "
            f"response_body, in UTF-8.{first}"
        )
    calls = [record.call for record in sorted(recorded, key=lambda record: record.order)]
    diagnosers = {service: Diagnoser(outlines, rules) for service in {c.service for c in calls}}
    verdicts = {call.id: diagnosers[call.service].diagnose(call) for call in calls}
    found = _findings(calls, verdicts, rules)
    plans = (_plan(service, calls, verdicts, found, rules) for service in sorted(diagnosers))
    return Report(
        hit_rate=_hit_rate(calls),
        calls=[_call_report(record, verdicts[record.call.id]) for record in recorded],
        findings=found,
        plans=[made for made in plans if made and made.steps],
        skipped=skipped,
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


def _read(
    paths: Sequence[Path], capture: Capture, outlines: dict[int, Outline], skipped: list[Skipped]
) -> Iterator[_Recorded]:
    fingerprinter, order, count = Fingerprinter(secrets.token_bytes(), capture), 0.0, 0
    for path in paths:
        for index, (number, line) in enumerate(recording.lines(path)):
            try:
                record = recording.parse(line)
                call, new_outlines = fingerprinter.call(
                    record.exchange(),
                    id=f"{count:09}",
                    service=record.service or "",
                    release=record.release or "",
                )
            except ValueError as error:
                skipped.append(Skipped(str(path), number, str(error)))
                continue
            outlines |= new_outlines
            order, count = call.started or order, count + 1
            yield _Recorded(str(path), index, call, order)


def _hit_rate(calls: Sequence[Call]) -> float | None:
    counts = [(c.usage.cache_read_tokens, c.usage.prompt_tokens) for c in calls]
    reported = [(read, prompt) for read, prompt in counts if read is not None and prompt]
    return sum(r for r, _ in reported) / sum(p for _, p in reported) if reported else None


def _call_report(record: _Recorded, verdict: Verdict) -> CallReport:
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
    )
