"""What to tell the user about a fix: what it is, what could go wrong, and how to write it."""

from msgspec import Struct
from msgspec.structs import replace

from cachewhy_collector.diagnosis.advice.frameworks import Setting, setting
from cachewhy_collector.diagnosis.advice.offer import Offer
from cachewhy_collector.diagnosis.advice.recommender import Confidence, Recommendation
from cachewhy_collector.diagnosis.causes import logged, wording
from cachewhy_collector.diagnosis.causes.suspects import is_suspicion
from cachewhy_collector.diagnosis.diff.alignment import SIDE_CALL
from cachewhy_collector.diagnosis.diff.history import CLEARED, MESSAGE_ORDER
from cachewhy_collector.diagnosis.fixes import RECIPES
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe
from cachewhy_collector.diagnosis.fixes.common.snippets import Language, Setup, Values, language
from cachewhy_collector.diagnosis.replay.remedy import Remedy
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Fix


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


_SENTENCES = {
    SIDE_CALL: "A side call sent the history under other tools or instructions",
    CLEARED: "The server cleared old history",
    MESSAGE_ORDER: "The same messages came in another order",
}
_COVERED = "The fix for another finding places this marker too"


def advise(
    chosen: Recommendation, source: str, example: Example, rule: Rule, offer: Offer | None
) -> Advice:
    """`offer` is what the replay found out about the chosen fix, if it has come to that."""
    fix, why, confidence = chosen.fix, chosen.why or example.evidence, chosen.confidence
    recipe, blame = RECIPES[fix], example.blame
    words = recipe.words_for(blame)
    title, risk = logged.TITLES.get(blame.source, words.title), words.risk
    proved = offer and offer.surely and not is_suspicion(blame, rule)
    if confidence is Confidence.SURE and fix is not Fix.NONE and not proved:
        confidence = Confidence.LIKELY
    if offer and offer.is_withheld:
        why = f"The usual fix is “{title}”. Replayed on these calls, it saves nothing"
        why = f"{why}{' more' * offer.covered}. {recipe.hint}".rstrip()
        fix, title, risk = Fix.NONE, _COVERED if offer.covered else recipe.futile, ""
    setup = _setup(recipe, example, rule, offer)
    own = _setting(recipe, setup) if setup else None
    return Advice(
        verdict=_verdict(recipe, source, example),
        title=title,
        why=why,
        confidence=confidence,
        risk=risk,
        notes=RECIPES[fix].notes(example, rule),
        snippet=own.code if own else recipe.snippet(setup) if setup else None,
        language=own.language if own else language(example),
        framework=own.framework if own else "",
        how=own.sentence if own else "",
    )


def _setup(recipe: Recipe, example: Example, rule: Rule, offer: Offer | None) -> Setup | None:
    """None if there is nothing to paste. A string may pay where the same fix in code would not."""
    if offer is None:
        return None if recipe.may_cost_more else Setup(example, rule, Remedy(recipe.fix), {})
    return (
        Setup(example, rule, offer.remedy, offer.values) if offer.pays or offer.blocked_by else None
    )


def _setting(recipe: Recipe, setup: Setup) -> Setting | None:
    if not recipe.suits_frameworks(setup):
        return None
    example, hours = setup.example, (setup.rule.long_ttl_seconds or 0) // 3600 or 24
    values: Values = {"format": example.format, "host": example.host, "ttl": f"{hours}h"}
    return setting(
        example.framework, recipe.fix, example.blame, setup.rule, {**values, **setup.values}
    )


def _verdict(recipe: Recipe, source: str, example: Example) -> str:
    if example.blame.how is None:
        return example.evidence
    if recipe.verdict:
        return recipe.verdict.format(source=source)
    change = wording.change(replace(example.blame, name=source, detail=None))
    change = _SENTENCES.get(example.blame.source, change)
    return f"{change[0].upper()}{change[1:]}, so what follows it was paid for again."
