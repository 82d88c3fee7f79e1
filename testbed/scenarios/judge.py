"""Holds a report against a scenario's labels."""

from dataclasses import dataclass, field

LOSSES = {"drift", "parameter", "marker", "expired", "concurrent", "route", "provider"}
LOSS_TOLERANCE = 0.1


@dataclass
class Finding:
    """A finding that must be reported. One of `source`, if there is any, must be in its name."""

    causes: list[str]
    fixes: list[str]
    source: list[str]

    def accepts(self, found, named):
        name = plain(found["source"] or "")
        # A name as long as a paragraph would contain the word by luck.
        is_named = len(name) <= 80 and any(plain(word) in name for word in self.source)
        fits = found["cause"] in self.causes and found["fix"] in self.fixes
        return fits and (is_named or not named or not self.source)


@dataclass
class Labels:
    # The accepted causes of each call. An empty list accepts any.
    causes: list[list[str]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # Any further finding whose cause is not here is a false alarm.
    may_also_find: list[str] = field(default_factory=list)
    # Known only where the history does nothing but grow.
    lost_tokens: int | None = None


def faults(labels, report, *, named=True):
    """What is wrong with `report`, the JSON of an analysis whose calls are in recorded order.

    Pass `named=False` for a capture level that may leave sources without their names.
    """
    calls, findings = report["calls"], report["findings"]
    if len(calls) != len(labels.causes):
        return [f"{len(calls)} calls are reported, not {len(labels.causes)}"]
    return [
        *cause_faults(labels, calls),
        *finding_faults(labels, findings, named),
        *loss_faults(labels, calls, findings),
    ]


def cause_faults(labels, calls):
    for index, (call, accepted) in enumerate(zip(calls, labels.causes, strict=True)):
        if accepted and call["cause"] not in accepted:
            yield f"call {index} is {call['cause']}, not {' or '.join(accepted)}"


def finding_faults(labels, findings, named):
    unclaimed = list(findings)
    # The strictest label chooses first, or a lenient one could take its only match.
    for wanted in sorted(labels.findings, key=lambda finding: len(finding.fixes)):
        if matches := [found for found in unclaimed if wanted.accepts(found, named)]:
            unclaimed.remove(matches[0])
        else:
            yield f"missing {wanted}"
    for found in unclaimed:
        if found["cause"] not in labels.may_also_find:
            yield f"unwanted finding: {found['cause']} in {found['source']!r}, fix {found['fix']}"


def loss_faults(labels, calls, findings):
    for index, call in enumerate(calls):
        cause, lost = call["cause"], call["lost_tokens"] or 0
        unread = (call["prompt_tokens"] or 0) - (call["cache_read_tokens"] or 0)
        least = 1 if cause in LOSSES else 0
        most = 0 if cause in ("hit", "cold") else unread
        if not least <= lost <= most:
            yield f"call {index} is {cause} and loses {lost} of its {unread} unread tokens"
    total = sum(call["lost_tokens"] or 0 for call in calls)
    if (claimed := sum(found["lost_tokens"] or 0 for found in findings)) > total:
        yield f"the findings claim {claimed} tokens, but the calls lost {total}"
    if labels.lost_tokens and abs(total / labels.lost_tokens - 1) > LOSS_TOLERANCE:
        yield f"{total} tokens are lost, not about {labels.lost_tokens}"


def plain(name):
    return name.casefold().replace("_", " ")
