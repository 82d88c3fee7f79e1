"""What to tell the user about a fix: what it is, what could go wrong, and how to write it."""

from msgspec import Struct
from msgspec.structs import replace

from cachewhy_collector.diagnosis.advice.frameworks import Language
from cachewhy_collector.diagnosis.advice.offer import Offer
from cachewhy_collector.diagnosis.advice.recommender import Confidence, Recommendation, is_suspicion
from cachewhy_collector.diagnosis.advice.snippets import language, setting, snippet
from cachewhy_collector.diagnosis.advice.tally import OF_TWO_CALLS, Example
from cachewhy_collector.diagnosis.causes import logged, wording
from cachewhy_collector.diagnosis.causes.no_loss import UNREAD_WRITES
from cachewhy_collector.diagnosis.causes.obstacles import IMAGES, NOT_GRANTED
from cachewhy_collector.diagnosis.causes.wording import Clue
from cachewhy_collector.diagnosis.diff.alignment import SIDE_CALL
from cachewhy_collector.diagnosis.diff.history import CLEARED, MESSAGE_ORDER, STORED_SOURCES
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.verdict import FIX_OF_CLASS, Cause, Fix, How


class Advice(Struct, kw_only=True):
    # What is wrong, in one sentence.
    verdict: str
    # The fix, as an instruction.
    title: str
    why: str
    confidence: Confidence
    risk: str
    # What this provider offers or demands.
    notes: list[str]
    snippet: str | None
    language: Language
    # If the snippet is a framework's own setting: its name, and what the setting does.
    framework: str = ""
    how: str = ""


_TITLES_AND_RISKS = {
    Fix.FREEZE: (
        "Freeze it until the next compaction",
        "A change that no tool result reports would leave the model with stale state. "
        "If anything else can change it, append instead.",
    ),
    Fix.APPEND: (
        "Keep a snapshot, and append each change at the tail",
        "Updates add tokens until the next compaction, and must be replayed where they were sent.",
    ),
    Fix.ATTACH: (
        "Attach it to the turn that it is for",
        "The model reads it as part of a user message, and goes on seeing it in later turns.",
    ),
    Fix.COARSEN: (
        "Make the clock or age coarser",
        "The model loses the exact time. If it needs that, attach the time to each turn.",
    ),
    Fix.PIN: (
        "Give it one place and one rendering, and replay it there",
        "Text that used to sit next to the newest message will be further from it.",
    ),
    Fix.SORT: ("Sort it where the request is built", "Leave alone a list whose order has meaning."),
    Fix.REORDER: (
        "Put the steady text ahead of what varies",
        "The model reads the parts in another order, so check the answers after the change.",
    ),
    Fix.HOLD_TOOLS: (
        "Send the same tools on every call",
        "The model may call a tool that is listed but withdrawn, so refuse it when you run tools.",
    ),
    Fix.BATCH_TRIM: (
        "Cut history rarely and deeply",
        "Right after a cut the model sees less history than a sliding window would show it.",
    ),
    Fix.INHERIT: (
        "Send the conversation's own request, plus one instruction",
        "The side call runs under the conversation's instructions, and may call its tools. "
        "If this is a hand-off to another agent, one miss is the price of it.",
    ),
    Fix.PLACE_MARKER: (
        "Mark the last block that the next request will repeat",
        "Writes cost more than plain input, so a prefix that is never reused gets dearer.",
    ),
    Fix.EXTEND_TTL: (
        "Ask for the longer cache lifetime",
        "Every write costs more, so it stops paying if the idle gaps become rare.",
    ),
    Fix.WARM_FIRST: (
        "Let one call answer before starting the others",
        "The others start later, by the time that the first takes to begin its answer.",
    ),
    Fix.HOLD_PARAMETER: (
        "Keep the setting the same for a whole conversation",
        "If the change is deliberate, one miss may be a fair price for it.",
    ),
    Fix.HOLD_ROUTE: (
        "Send a conversation's calls to one cache",
        "A pinned route cannot fail over or spread load as freely.",
    ),
    Fix.NONE: ("Nothing in the prompt needs to change", ""),
}
# Where a fix's usual words would mislead, by the name that the diagnosis gives the blame.
_PARTICULAR: dict[tuple[Fix, str], tuple[str, str]] = {
    (Fix.PLACE_MARKER, UNREAD_WRITES): (
        "Mark only the text that calls share",
        "A call that does get a second turn will pay for its own text again.",
    ),
    **{
        (Fix.BATCH_TRIM, source): (
            "Prune old messages in batches",
            "Between two batches the prompt is longer than it is now.",
        )
        for source in STORED_SOURCES
    },
    (Fix.BATCH_TRIM, CLEARED): (
        "Have the server clear rarely and deeply",
        "Right after it clears, the model sees fewer of the old results.",
    ),
    (Fix.HOLD_PARAMETER, IMAGES): (
        "Send a conversation's first image as early as you can",
        "If users bring their images later, one miss is the price of it.",
    ),
    (Fix.HOLD_ROUTE, Clue.NO_KEY): (
        "Send a prompt_cache_key",
        "Calls under different keys may not share their common opening.",
    ),
    (Fix.NONE, Clue.NEVER_READS): (
        "Check that the server's cache is on, and that it counts reads",
        "",
    ),
    (Fix.NONE, NOT_GRANTED): ("Find why the lifetime that you ask for is not granted", ""),
}
_SENTENCES = {
    SIDE_CALL: "A side call sent the history under other tools or instructions",
    CLEARED: "The server cleared old history",
    MESSAGE_ORDER: "The same messages came in another order",
}
_WITHOUT_A_FIX = {
    Cause.UNREPORTED: "Turn on the cache counts",
    Cause.UNKNOWN: "Give every host of the service the same hash key",
    Cause.MARKER: "Find what removes the markers on their way to the model",
    Cause.TOO_SHORT: "Nothing to do, unless the prompt grows past the minimum",
    Cause.EXPIRED: "Accept it: no lifetime on offer is that long",
    Cause.DRIFT: "Nothing to do: each conversation pays once for a new release",
}

_NO_SAVING = "No fix was found that saves more than it costs"
_COVERED = "The fix for another finding places this marker too"
_NOT_WORTH_IT = {Fix.EXTEND_TTL: "Accept it: a longer lifetime would not pay"}


def advise(
    chosen: Recommendation, source: str, example: Example, rule: Rule, offer: Offer | None
) -> Advice:
    """`offer` is what the replay found out about the chosen fix, if it has come to that."""
    fix, why = chosen.fix, chosen.why or example.evidence
    title, risk = _TITLES_AND_RISKS[fix]
    if fix is Fix.NONE:
        # It would have had a fix, but for being seen only between two releases.
        once = example.blame.cause in OF_TWO_CALLS and example.blame.fix is not Fix.NONE
        title = _WITHOUT_A_FIX.get(Cause.DRIFT if once else example.blame.cause, title)
    title, risk = _PARTICULAR.get((fix, example.blame.name), (title, risk))
    title = logged.TITLES.get(example.blame.source, title)
    verdict, confidence = _verdict(fix, source, example), chosen.confidence
    proved = offer and offer.surely and not is_suspicion(example.blame, rule)
    if confidence is Confidence.SURE and fix is not Fix.NONE and not proved:
        confidence = Confidence.LIKELY
    if offer and offer.is_withheld:
        why = f"The usual fix is “{title}”. Replayed on these calls, it saves nothing"
        why += " more." if offer.covered else "."
        if fix in FIX_OF_CLASS.values():
            why += " If only a small part of the text changes, give that a heading of its own."
        if fix in (Fix.PIN, Fix.ATTACH):
            why += " Text for one call alone costs least at the very end, behind the last marker."
        title = _COVERED if offer.covered else _NOT_WORTH_IT.get(fix, _NO_SAVING)
        fix, risk = Fix.NONE, ""
    # Its string may pay where the same fix in code would not.
    in_code = fix if not offer or offer.pays or offer.blocked_by else Fix.NONE
    own = setting(in_code, example, rule, offer)
    return Advice(
        verdict=verdict,
        title=title,
        why=why,
        confidence=confidence,
        risk=risk,
        notes=_notes(fix, example, rule),
        snippet=own.code if own else snippet(in_code, example, rule, offer),
        language=own.language if own else language(example),
        framework=own.framework if own else "",
        how=own.sentence if own else "",
    )


def _verdict(fix: Fix, source: str, example: Example) -> str:
    if example.blame.how is None:
        return example.evidence
    if fix is Fix.REORDER:
        return f"“{source}” varies, so the steady text behind it was paid for again."
    change = wording.change(replace(example.blame, name=source, detail=None))
    change = _SENTENCES.get(example.blame.source, change)
    return f"{change[0].upper()}{change[1:]}, so what follows it was paid for again."


def _notes(fix: Fix, example: Example, rule: Rule) -> list[str]:
    notes = [note] if (note := rule.notes.get(fix)) else []
    if fix is Fix.HOLD_PARAMETER and example.blame.source != "effort":
        notes = []
    if fix is Fix.ATTACH or (fix is Fix.PIN and example.blame.how is not How.EDITED):
        if rule.style == "prefix":
            notes.append("On this cache, text at the very end of a request is harmless to drop.")
        elif rule.style == "marker":
            notes.append("On this cache, text may be dropped again only behind the last marker.")
    markers = None if example.blame.source == UNREAD_WRITES else example.markers
    if fix in (Fix.PLACE_MARKER, Fix.PIN, Fix.ATTACH) and rule.max_markers and markers is not None:
        left = rule.max_markers - markers - rule.implicit_marker
        notes.append(f"The request has {max(left, 0)} of its {rule.max_markers} markers left.")
    return notes
