"""A call and the changes in it, as every page shows them."""

from datetime import datetime

from msgspec import Struct

from cachewhy.model.call import Call
from cachewhy_collector.diagnosis import tally
from cachewhy_collector.diagnosis.budget import budget
from cachewhy_collector.diagnosis.causes import wording
from cachewhy_collector.diagnosis.diff import diffs
from cachewhy_collector.diagnosis.diff.history import STORED_SOURCES
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Verdict
from cachewhy_collector.store.records.calls import Diagnosed
from cachewhy_dashboard.views.selection import moment


class Charge(Struct, kw_only=True):
    """One of the things that stood in a call's way, and its share of the loss."""

    cause: Cause
    name: str
    evidence: str
    lost_tokens: int
    finding: str


class CallSummary(Struct, kw_only=True):
    """A count that was not reported is None. So is the cause until the call is diagnosed."""

    id: str
    service: str
    conversation: str | None
    started: datetime
    model: str
    cause: Cause | None
    evidence: str
    charges: list[Charge]
    prompt_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    new_tokens: int | None
    excused_tokens: int | None
    lost_tokens: int | None
    unjudged_tokens: int | None
    estimated: bool

    @classmethod
    def of(cls, stored: Diagnosed) -> "CallSummary":
        call, verdict, usage = stored.call, stored.verdict, stored.call.usage
        tokens = budget(call, verdict)
        judged = None if verdict and verdict.cause is Cause.UNKNOWN else tokens
        split = judged if judged and not judged.unjudged_tokens else None
        return cls(
            id=call.id,
            service=call.service,
            conversation=verdict.conversation if verdict else None,
            started=moment(call.started),
            model=call.served_model,
            cause=verdict.cause if verdict else None,
            evidence=verdict.evidence if verdict else "This call has not been diagnosed yet.",
            charges=_charges(call, verdict) if verdict else [],
            prompt_tokens=usage.prompt_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
            new_tokens=split.new_tokens if split else None,
            excused_tokens=split.excused_tokens if split else None,
            lost_tokens=judged.lost_tokens if judged else None,
            unjudged_tokens=tokens.unjudged_tokens if tokens else None,
            estimated=bool(verdict and verdict.estimated),
        )


class ChangeSummary(Struct, kw_only=True):
    name: str
    description: str
    lost_tokens: int
    # None if the change was not charged with a loss.
    finding: str | None
    # More than one means that the same text stands in several places.
    locations: list[str]
    # Only with `capture="text"`, but for the names of tools.
    removed_text: tuple[str, ...]
    added_text: tuple[str, ...]
    # The same lines, with what differs marked and what cannot be seen spelled out.
    diff: list[diffs.Line]
    # Changed lines beyond those. Where none is shown, their text was not captured.
    unquoted_lines: int
    # It is in a reply, a tool exchange or media, of which no text is shown at any level.
    is_stored: bool

    @classmethod
    def of(cls, blame: Blame, finding: str | None) -> "ChangeSummary":
        return cls(
            name=blame.label,
            description=wording.drift([blame]),
            lost_tokens=blame.lost_tokens,
            finding=finding,
            locations=[str(location) for location in blame.locations],
            removed_text=blame.removed_text,
            added_text=blame.added_text,
            diff=diffs.marked(blame.removed_text, blame.added_text),
            unquoted_lines=blame.unquoted_lines,
            is_stored=blame.source in STORED_SOURCES,
        )


def finding_of(stored: Diagnosed, blame: Blame | None) -> str | None:
    """The finding that one of the call's blames or changes adds to, if it does."""
    if blame and stored.verdict and blame in stored.verdict.blames():
        return tally.finding_of(stored.call, stored.verdict, blame)
    return None


def changes_of(stored: Diagnosed) -> list[Blame]:
    """A compaction is meant to change everything, and has a mark of its own."""
    verdict = stored.verdict
    return [*verdict.changes] if verdict and verdict.cause is not Cause.COMPACTION else []


def _charges(call: Call, verdict: Verdict) -> list[Charge]:
    """Those of the cause that struck come first."""
    return [
        Charge(
            cause=blame.cause,
            name=blame.label,
            evidence=wording.drift([blame]) if blame.how else blame.evidence or verdict.evidence,
            lost_tokens=blame.lost_tokens,
            finding=tally.finding_of(call, verdict, blame),
        )
        for blame in sorted(verdict.blames(), key=lambda blame: blame.cause is not verdict.cause)
    ]
