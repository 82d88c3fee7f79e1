"""What every fix must say about itself, and what holds for it unless it says otherwise."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from msgspec import Struct

from cachewhy.layout.fixes.strings import Verb
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.replay.behaviour import Behaviour
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.replay.sample import Sampled
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Blame, Fix


class Words(Struct, frozen=True):
    # The fix, as an instruction, and what could go wrong.
    title: str
    risk: str = ""


class Recipe(Behaviour, ABC):
    """A fix needs `fits`, `label`, `words`, and `code` or a `snippet` of its own."""

    def __init__(self, fix: Fix) -> None:
        self.fix = fix

    # When it is recommended

    # The user may overrule it by giving the source a class.
    yields_to_a_class = False
    # Only the user can know that it is safe.
    needs_confirming = False
    # A running application makes such changes by itself, so they are no new release's doing.
    is_for_run_time = False
    # The loss is no fault of the request, so unless the fix pays there is nothing to fix.
    is_optional = False

    @abstractmethod
    def fits(self, blame: Blame, entry: Entry) -> bool:
        """Whether this loss of this call points to the fix. A finding weighs all of its losses."""

    # Its words

    # For a table.
    label: str
    words: Words
    # Where those would mislead, by the name that the diagnosis gives the blame.
    particular: ClassVar[Mapping[str, Words]] = {}
    # Completes "3 of 4 changes …". Empty where the evidence of one call says it all.
    evidence = ""
    # What is wrong with `{source}`, if the kind of change does not say it.
    verdict = ""
    # If the replay shows no saving: the title, and what else to try.
    futile = "No fix was found that saves more than it costs"
    hint = ""

    def label_for(self, source: str) -> str:
        return self.label

    def words_for(self, blame: Blame) -> Words:
        return self.particular.get(blame.name, self.words)

    def notes(self, example: Example, rule: Rule) -> list[str]:
        """What this provider offers or demands."""
        return [note] if (note := rule.notes.get(self.fix)) else []

    # The lines to paste

    code: Snippet
    # It could raise the bill, so it has no snippet until the replay has priced it.
    may_cost_more = False

    def snippet(self, setup: Setup) -> str | None:
        return setup.fill(self.code)

    def suits_frameworks(self, setup: Setup) -> bool:
        """A setting from `frameworks.toml` may take the snippet's place."""
        return True

    # How it is replayed, besides its `Behaviour`

    def remedies(self, case: Case) -> list[Remedy]:
        """The parameters worth trying. The one that saves most is offered."""
        return [Remedy(self.fix)]

    # Its fix string

    # Those of the strings without a source's name that make this fix.
    verbs: ClassVar[tuple[Verb, ...]] = ()

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        """`remedy` is the best that the application's own code could do."""
        return None

    # Whether it worked

    # Only some of an agent's calls can show the fault.
    is_occasional = False
    # Once it is made the calls are another agent's, so all of the service's calls judge it.
    merges_agents = False

    def could_show(self, example: Example, call: Sampled, sent_bytes: int) -> bool:
        """Whether this call proves anything. Its conversation has had so many bytes of history."""
        return True
