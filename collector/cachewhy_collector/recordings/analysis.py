"""Diagnoses recordings in one pass, with no collector and no database."""

import secrets
import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cachewhy.model.call import Call, Unseen
from cachewhy.model.outline import Capture
from cachewhy_collector.diagnosis.advice.findings import Finding, findings
from cachewhy_collector.diagnosis.advice.listed import Listed, listed
from cachewhy_collector.diagnosis.advice.offer import Offer
from cachewhy_collector.diagnosis.advice.plan import Plan, plan
from cachewhy_collector.diagnosis.budget import budget, losses_by_cause
from cachewhy_collector.diagnosis.causes import excuses
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.sequencer import Sequencer
from cachewhy_collector.diagnosis.sums import Sums, to_month
from cachewhy_collector.diagnosis.verdict import Cause, Verdict
from cachewhy_collector.ingest.names import Shown
from cachewhy_collector.recordings import traffic
from cachewhy_collector.recordings.ledger import Ledger
from cachewhy_collector.recordings.traffic import Recorded, Skipped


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
    # Why the excused tokens are no loss.
    excuse: str | None
    prompt_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    provider_diagnosis: str | None
    unseen: tuple[Unseen, ...]


class Share(Struct):
    """The calls of one agent, or of one value of a tag."""

    service: str
    name: str
    totals: Sums


class Report(Struct):
    hit_rate: float | None
    # Dollars on input. None if no call has a price.
    spend: float | None
    totals: Sums
    calls: list[CallReport]
    findings: list[Finding]
    # One for each service.
    plans: list[Plan]
    # An amount times this is a month's at the recording's rate. None if that is too brief.
    to_month: float | None
    agents: list[Share]
    tags: list[Share]
    fix_strings: list[Listed]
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
    sequencers = defaultdict[str, Sequencer](lambda: Sequencer(read.outlines, rules))
    ledgers = defaultdict[str, Ledger](lambda: Ledger(read.outlines, rules))
    # Each report takes its record's place, and so its memory.
    calls: list[Any] = read.records
    order = array("q", sorted(range(len(calls)), key=lambda number: calls[number].order))

    def report(judged: Iterable[tuple[Call, Verdict]]) -> None:
        for call, verdict in judged:
            ledgers[call.service].count(call, verdict)
            calls[int(call.id)] = _call_report(calls[int(call.id)], call, verdict)

    for done, number in enumerate(order, 1):
        call = replace(calls[number].call, id=f"{number:09}")
        report(sequencers[call.service].take(call))
        progress("diagnosed", done, len(calls))
    for sequencer in sequencers.values():
        report(sequencer.finish())
    monthly = _to_month(ledgers.values())
    found, plans = _advice(ledgers, rules, monthly)
    agents = _dearest_first(
        Share(service, names[agent], sums)
        for service, ledger in ledgers.items()
        if (names := ledger.names)
        for agent, sums in ledger.by_agent.items()
    )
    totals = Sums.of(agent.totals for agent in agents)
    return Report(
        hit_rate=totals.hit_rate,
        spend=totals.known_spend,
        totals=totals,
        calls=calls,
        findings=found,
        plans=plans,
        to_month=monthly,
        agents=agents,
        tags=_dearest_first(
            Share(service, "=".join(tag), sums)
            for service, ledger in ledgers.items()
            for tag, sums in ledger.by_tag.items()
        ),
        fix_strings=[each for own in ledgers.values() for each in listed(own.fixes).values()],
        skipped=read.skipped,
    )


def _advice(
    ledgers: Mapping[str, Ledger], rules: Rules, monthly: float | None
) -> tuple[list[Finding], list[Plan]]:
    """The evidence picks each finding's fix, and then the replay says whether that pays."""
    tallies = [tally for ledger in ledgers.values() for tally in ledger.tallies.values()]
    names = {(s, id): name for s, own in ledgers.items() for id, name in own.names.items()}
    unpriced, offers, plans = findings(tallies, rules, names), dict[str, Offer](), []
    for service, ledger in sorted(ledgers.items()):
        own = [finding for finding in unpriced if finding.service == service]
        agents = dict(ledger.replayed(own))
        for agent in agents.values():
            offers |= agent.pricing.offers()
        rest = Sums.of(sums for name, sums in ledger.by_agent.items() if name not in agents)
        plans.append(plan(service, [*agents.values()], own, (), rest, monthly))
    wanted = [made for made in plans if made and (made.steps or made.left_out)]
    return findings(tallies, rules, names, offers), wanted


def _to_month(ledgers: Iterable[Ledger]) -> float | None:
    times = [time for ledger in ledgers for time in ledger.times]
    return to_month(max(times) - min(times)) if times else None


def _dearest_first(shares: Iterable[Share]) -> list[Share]:
    return sorted(shares, key=lambda s: (-s.totals.spend, -s.totals.prompt_tokens, s.name))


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
        excuse=excuses.sentence(verdict),
        prompt_tokens=usage.prompt_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        provider_diagnosis=call.provider_diagnosis,
        unseen=call.unseen,
    )
