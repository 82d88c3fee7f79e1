"""For calls that start together, before any of them has written their prefix."""

from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Snippet
from cachewhy_collector.diagnosis.verdict import Blame, Cause


class WarmFirst(Recipe):
    label = "Warm the cache first"
    words = Words(
        "Let one call answer before starting the others",
        "The others start later, by the time that the first takes to begin its answer.",
    )
    code = Snippet(
        python="""
import asyncio


async def ask_all(jobs):
    first = await ask(jobs[0])  # Writes the prefix that the others share.
    return [first, *await asyncio.gather(*map(ask, jobs[1:]))]
""",
        typescript="""
const first = await ask(jobs[0]); // Writes the prefix that the others share.
const answers = [first, ...(await Promise.all(jobs.slice(1).map(ask)))];
""",
    )

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.cause is Cause.CONCURRENT
