"""For a loss that no change to the requests would stop."""

from typing import ClassVar

from cachewhy_collector.diagnosis.causes.obstacles import NOT_GRANTED
from cachewhy_collector.diagnosis.causes.wording import Clue
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup
from cachewhy_collector.diagnosis.replay.remedy import Remedy
from cachewhy_collector.diagnosis.tally import OF_TWO_CALLS
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Fix

_TITLES = {
    Cause.UNREPORTED: "Turn on the cache counts",
    Cause.UNKNOWN: "Give every host of the service the same hash key",
    Cause.MARKER: "Find what removes the markers on their way to the model",
    Cause.TOO_SHORT: "Nothing to do, unless the prompt grows past the minimum",
    Cause.EXPIRED: "Accept it: no lifetime on offer is that long",
    Cause.DRIFT: "Nothing to do: each conversation pays once for a new release",
}


class NoFix(Recipe):
    label = "No change to the prompt"
    words = Words("Nothing in the prompt needs to change")
    particular: ClassVar = {
        Clue.NEVER_READS: Words("Check that the server's cache is on, and that it counts reads"),
        NOT_GRANTED: Words("Find why the lifetime that you ask for is not granted"),
    }

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return True

    def words_for(self, blame: Blame) -> Words:
        # It would have had a fix, but for being seen only between two releases.
        once = blame.cause in OF_TWO_CALLS and blame.fix is not Fix.NONE
        title = _TITLES.get(Cause.DRIFT if once else blame.cause, self.words.title)
        return self.particular.get(blame.name, Words(title))

    def snippet(self, setup: Setup) -> str | None:
        return None

    def growth(self, blame: Blame, remedy: Remedy) -> int:
        return 0
