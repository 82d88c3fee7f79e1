"""Diagnoses recordings in one pass, with no collector and no database."""

import secrets
import sys
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cachewhy.model.call import Call, Unseen
from cachewhy.model.outline import Capture
from cachewhy_collector import prices
from cachewhy_collector.diagnosis.advice.findings import Finding, findings
from cachewhy_collector.diagnosis.advice.plan import SAMPLE_CALLS, Plan, plan
from cachewhy_collector.diagnosis.advice.simulation import Sampled
from cachewhy_collector.diagnosis.advice.tally import Tally, tallies
from cachewhy_collector.diagnosis.budget import budget, losses_by_cause
from cachewhy_collector.diagnosis.entry import OutlineSource
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sequencer import Sequencer
from cachewhy_collector.diagnosis.sums import Sums, by_cause, cost_of_lost_token
from cachewhy_collector.diagnosis.verdict import Cause, Fix, Verdict
from cachewhy_collector.ingest.names import Shown
from cachewhy_collector.recordings import traffic
from cachewhy_collector.recordings.traffic import Recorded, Skipped

_SAMPLED_FROM_CALLS = 3 * SAMPLE_CALLS


class CallReport(Struct, kw_only=True, gc=False):
    file: str
    index: int
    model: str
    cause: Cause
    # That one, and all that stand behind it.
    causes: tuple[Cause, ...]
    evidence: str
    # With those that were read, these four add up to the prompt. None without usable counts.
    new_tokens: int | None
    excused_tokens: int | None
    lost_tokens: int
    unjudged_tokens: int | None
    estimated: bool
    prompt_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    provider_diagnosis: str | None
    unseen: tuple[Unseen, ...]


class Report(Struct):
    hit_rate: float | None
    # Dollars on input. None if no call has a price.
    spend: float | None
    totals: Sums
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
    services: dict[str, _Service] = {}
    # Each report takes its record's place, and so its memory.
    calls: list[Any] = read.records
    order = array("q", sorted(range(len(calls)), key=lambda number: calls[number].order))

    def report(service: _Service, judged: Iterable[tuple[Call, Verdict]]) -> None:
        for call, verdict in judged:
            service.count(call, verdict)
            calls[int(call.id)] = _call_report(calls[int(call.id)], call, verdict)

    for done, number in enumerate(order, 1):
        call = replace(calls[number].call, id=f"{number:09}")
        if call.service not in services:
            services[call.service] = _Service(read.outlines, rules)
        report(services[call.service], services[call.service].sequencer.take(call))
        progress("diagnosed", done, len(calls))
    for service in services.values():
        report(service, service.sequencer.finish())
    found = findings(
        (tally for service in services.values() for tally in service.tallies.values()),
        rules,
        {key: n for service in services.values() for key, n in service.written.items()},
    )
    plans = (plan(services[name].sample(), found) for name in sorted(services))
    totals = Sums.of(service.totals for service in services.values())
    return Report(
        hit_rate=totals.hit_rate,
        spend=totals.known_spend,
        totals=totals,
        calls=calls,
        findings=found,
        plans=[made for made in plans if made and made.steps],
        skipped=read.skipped,
    )


class _Service:
    """Diagnoses one service's calls, and keeps only what its findings and its plan need."""

    def __init__(self, outlines: OutlineSource, rules: Rules) -> None:
        self.sequencer, self._rules = Sequencer(outlines, rules), rules
        self._latest: deque[tuple[Call, Verdict]] = deque(maxlen=_SAMPLED_FROM_CALLS)
        self.totals = Sums()
        self.tallies: dict[tuple[str, Fix], Tally] = {}
        self.written: Counter[tuple[str, str]] = Counter()

    def count(self, call: Call, verdict: Verdict) -> None:
        self._latest.append((call, verdict))
        rates = prices.rates(call, self._rules.of(call))
        self.totals = Sums.of([self.totals, *by_cause(call, verdict, rates).values()])
        self.written[call.service, call.served_model] += call.usage.cache_write_tokens or 0
        cost = cost_of_lost_token(call, verdict, rates)
        for tally in tallies(call, verdict, cost):
            earlier = self.tallies.setdefault((tally.finding, tally.vote), tally)
            if earlier is not tally:
                earlier.absorb(tally)

    def sample(self) -> list[Sampled]:
        """The latest conversations, whole as far as the bounds allow."""
        latest = list(self._latest)
        names = {verdict.conversation for _, verdict in latest[-SAMPLE_CALLS // 2 :]}
        whole = [(call, verdict) for call, verdict in latest if verdict.conversation in names]
        return [
            Sampled(c, v, self._rules.of(c), prices.rates(c, self._rules.of(c)))
            for c, v in whole[-SAMPLE_CALLS:]
        ]


@cache
def _interned(*causes: Cause) -> tuple[Cause, ...]:
    return causes


def _call_report(record: Recorded, call: Call, verdict: Verdict) -> CallReport:
    usage, tokens = call.usage, budget(call, verdict)
    return CallReport(
        file=record.file,
        index=record.index,
        model=sys.intern(call.served_model),
        cause=verdict.cause,
        causes=_interned(*losses_by_cause(verdict)),
        evidence=sys.intern(verdict.evidence),
        new_tokens=tokens.new_tokens if tokens else None,
        excused_tokens=tokens.excused_tokens if tokens else None,
        lost_tokens=verdict.lost_tokens,
        unjudged_tokens=tokens.unjudged_tokens if tokens else None,
        estimated=verdict.estimated,
        prompt_tokens=usage.prompt_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        provider_diagnosis=call.provider_diagnosis,
        unseen=call.unseen,
    )
