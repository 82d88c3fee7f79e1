"""The sums of an analysis. None is "unknown", which is not zero."""

from collections.abc import Sequence

from msgspec import Struct

from cachewhy.model.call import Unseen
from cachewhy_collector.diagnosis.advice.findings import Finding
from cachewhy_collector.diagnosis.budget import UNCOUNTED
from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.recordings.analysis import Report


class Loss(Struct):
    tokens: int
    estimated: bool
    # Dollars for the tokens that have a price, and how many have none.
    cost: float | None
    unpriced_tokens: int

    @classmethod
    def of(cls, findings: Sequence[Finding]) -> "Loss":
        costs = [finding.cost for finding in findings if finding.cost is not None]
        return cls(
            tokens=sum(finding.lost_tokens for finding in findings),
            estimated=any(finding.estimated for finding in findings),
            cost=sum(costs) if costs else None,
            unpriced_tokens=sum(finding.unpriced_tokens for finding in findings),
        )

    @classmethod
    def summed(cls, sums: Sums) -> "Loss | None":
        if not sums.lost_tokens and (sums.unknown_calls or not sums.prompt_tokens):
            return None
        priced = sums.lost_tokens > sums.unpriced_tokens
        return cls(sums.lost_tokens, False, sums.cost if priced else None, sums.unpriced_tokens)


class ReportTotals(Struct, kw_only=True):
    calls: int
    # Calls whose counts say whether they hit.
    judged_calls: int
    unreported_calls: int
    # Judged calls that count in the hit rate, though what they lost is unknown.
    unknown_calls: int
    # Those of them that lack a prompt.
    promptless_calls: int
    # Judged by their counts alone.
    logged_calls: int
    skipped_records: int
    # Of the judged calls.
    prompt_tokens: int
    hit_rate: float | None
    loss: Loss | None
    # Dollars on input, and what the cache's reads took off that and its writes added.
    spend: float | None
    saved: float | None
    write_cost: float | None
    monthly_spend: float | None
    # Some calls have no price or no counts, and are missing from those four.
    spend_is_partial: bool
    # Over the calls with counts. None unless all of them have a price.
    spend_per_call: float | None

    @classmethod
    def of(cls, report: Report) -> "ReportTotals":
        judged = [call for call in report.calls if call.cause not in UNCOUNTED]
        unknown = [call for call in judged if call.cause is Cause.UNKNOWN]
        loss = Loss.of(report.findings)
        # A loss that is charged to no finding has no price either.
        unclaimed = sum(call.lost_tokens for call in report.calls) - loss.tokens
        loss.tokens += unclaimed
        loss.unpriced_tokens += unclaimed
        loss.estimated |= any(call.estimated for call in report.calls)
        sums = report.totals
        comparable = report.hit_rate is not None and sums.priced_tokens == sums.prompt_tokens
        return cls(
            calls=len(report.calls),
            judged_calls=len(judged),
            unreported_calls=sum(call.cause is Cause.UNREPORTED for call in report.calls),
            unknown_calls=len(unknown),
            promptless_calls=sums.promptless_calls,
            logged_calls=sum(
                Unseen.PROMPT in call.unseen and call.cause is not Cause.UNKNOWN for call in judged
            ),
            skipped_records=len(report.skipped),
            prompt_tokens=report.totals.prompt_tokens,
            hit_rate=report.hit_rate,
            loss=loss if len(judged) > len(unknown) else None,
            spend=report.spend,
            saved=None if report.spend is None else sums.saved,
            write_cost=None if report.spend is None else sums.write_cost,
            monthly_spend=report.spend and report.to_month and report.spend * report.to_month,
            spend_is_partial=sums.spend_is_partial,
            spend_per_call=sums.spend / len(judged) if comparable else None,
        )
