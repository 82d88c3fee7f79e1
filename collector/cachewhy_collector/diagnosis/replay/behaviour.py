"""What the replay needs to know of a fix. Each recipe says it for its own."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import ClassVar

from cachewhy.model.outline import FixClass
from cachewhy_collector.diagnosis.replay.remedy import Remedy
from cachewhy_collector.diagnosis.replay.sample import Played
from cachewhy_collector.diagnosis.verdict import Blame, Fix


class Effect(Enum):
    """What a fix does to every request, and the replay knows how to price."""

    # It places the markers anew, or only gives the steady text a marker of its own.
    MARKERS = auto()
    OWN_MARKER = auto()
    LONG_LIFETIME = auto()
    # Each call has every tool, or the model of its conversation's first call.
    ALL_TOOLS = auto()
    FIRST_MODEL = auto()
    # A side call has the whole prompt of the conversation.
    WHOLE_PROMPT = auto()


class Behaviour:
    fix_class: ClassVar[FixClass | None] = None
    effect: ClassVar[Effect | None] = None

    def surviving(self, blame: Blame, call: Played, hopeful: bool) -> float:
        """The share of such changes that still happen, in the better case if `hopeful`."""
        return 0

    def growth(self, blame: Blame, remedy: Remedy) -> int:
        """How many bytes longer the prompt is from this change on. The text stays as it was."""
        return blame.removed_bytes - blame.added_bytes


Behaviours = Mapping[Fix, Behaviour]
