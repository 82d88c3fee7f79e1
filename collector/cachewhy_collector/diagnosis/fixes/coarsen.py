"""For a clock or an age that is finer than the model needs."""

from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common import strings
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet
from cachewhy_collector.diagnosis.fixes.common.strings import Wired
from cachewhy_collector.diagnosis.replay.remedy import Case, Remedy
from cachewhy_collector.diagnosis.replay.sample import Played
from cachewhy_collector.diagnosis.verdict import Blame, Fix, Sign

# An age in buckets changes about once a week, where one in days changed daily.
_COARSE_SHARE = 1 / 7
_DAY_SECONDS = 86_400

_CLOCK = Snippet(
    python="""
from datetime import date

# In $name: the day, not the second.
now = date.today().isoformat()
""",
    typescript="""
// In $name: the day, not the second.
const now = new Date().toISOString().slice(0, 10);
""",
)
_AGE = Snippet(
    python="""
import cachewhy

# In $name: today, this week, this month or older.
age = cachewhy.Layout.age(saved_at)
""",
    typescript="""
// In $name: the day it was saved, which never changes, and not its age.
const age = savedAt.toISOString().slice(0, 10);
""",
)


class Coarsen(Recipe):
    yields_to_a_class = True
    is_for_run_time = True
    label = "Coarsen it"
    words = Words(
        "Make the clock or age coarser",
        "The model loses the exact time. If it needs that, attach the time to each turn.",
    )
    evidence = "touched only clocks or ages"

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.TIME

    def snippet(self, setup: Setup) -> str | None:
        return setup.fill(_CLOCK if "clock" in setup.example.blame.values else _AGE)

    def surviving(self, blame: Blame, call: Played, hopeful: bool) -> float:
        if "age" in blame.values:
            return 0 if hopeful else _COARSE_SHARE
        now, idle = call.call.started or 0, call.verdict.idle_seconds or 0
        return now // _DAY_SECONDS != (now - idle) // _DAY_SECONDS

    def wired(self, case: Case, remedy: Remedy) -> Wired | None:
        """A string rewrites no text, so it moves the line instead."""
        is_clock = "clock" in case.example.blame.values
        return strings.to_tail(case, Fix.ATTACH if is_clock else Fix.APPEND)
