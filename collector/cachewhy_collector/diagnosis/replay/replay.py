"""Prices one agent's calls again, as if some remedies had been applied."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from cachewhy_collector.diagnosis.replay.behaviour import Behaviours
from cachewhy_collector.diagnosis.replay.prompts import After, Prompts, Remedies, Workload
from cachewhy_collector.diagnosis.replay.reads import read_by, short_of_moved
from cachewhy_collector.diagnosis.replay.sample import Played
from cachewhy_collector.diagnosis.replay.totals import ReplayTotals
from cachewhy_collector.diagnosis.sums import Rates

# The tags around the text that a fix string sends with every request.
_RIDING_BYTES = 23
# A saving under this share of the loss is within the replay's error.
WORTHWHILE = 0.05
# Stands in for a price that is not known, only to compare remedies.
_NOMINAL = 1e-6
_AS_IT_WAS = After(0, 0, None)


class Replay:
    def __init__(self, calls: Sequence[Played], behaviours: Behaviours) -> None:
        workload = Workload(calls, behaviours)
        self.calls, self.trims = calls, workload.trims
        # What each finding cost these calls, in the units of `ReplayTotals.spend`.
        self.lost = defaultdict[str, float](float)
        for call in calls:
            rates = _rates(call)
            blames = {**{change.finding: change.blame for change in call.changes}, **call.obstacles}
            for finding, blame in blames.items():
                self.lost[finding] += blame.lost_tokens * (rates.input - rates.read)
        self._run = cache(lambda fixed, hopeful: _totals(Prompts(workload, dict(fixed), hopeful)))
        self.observed = self.run({})

    def run(self, remedies: Remedies, *, hopeful: bool = True) -> ReplayTotals:
        """Where hashes cannot show what a remedy would do, `hopeful` takes the better case."""
        return self._run(frozenset(remedies.items()), hopeful)


def _totals(prompts: Prompts) -> ReplayTotals:
    totals, done = ReplayTotals(), dict[Played | None, After]()
    for call in prompts.workload.calls:
        before = done.get(call.parent, _AS_IT_WAS)
        mended = [change for change in call.changes if change.finding in prompts.remedies]
        after = done[call] = prompts.grown(call, before, mended)
        prompt = max(call.prompt + after.gained, 1)
        read = min(read_by(prompts, call, before, mended), prompt)
        riding = 0.0
        if prompts.moved:
            read, riding = short_of_moved(prompts, call, read), prompts.riding(call)
            prompt += _RIDING_BYTES * call.per_byte * bool(riding)
        cost = _cost(prompts, call, after.rates, prompt, read, riding)
        totals.prompt_tokens += prompt
        totals.read_tokens += read
        totals.dollars += cost if after.rates else 0
        totals.nominal += 0 if after.rates else cost
    return totals


def _cost(
    prompts: Prompts, call: Played, priced: Rates | None, prompt: float, read: float, riding: float
) -> float:
    rule, entry, rates = call.rule, call.entry, priced or _rates(call)
    # What lies behind the last marker is plain input, and the rest of the unread is written.
    plain: float = call.prompt - call.read - call.written
    if call.marked and prompts.split:
        plain = max(prompt - prompts.split, 0)
    elif call.marked and prompts.unmarked is not None:
        last = max(len(entry.kinds) - prompts.unmarked, entry.head)
        plain = call.prompt - entry.tokens_before(last).likely
        plain = plain if prompt - plain >= rule.minimum_tokens else prompt
    plain = min(plain + riding, prompt - read)
    longer = prompts.longer and rule.long_ttl_seconds
    write = max(rates.write, rates.input * rule.long_write_factor) if longer else rates.write
    return read * rates.read + plain * rates.input + (prompt - read - plain) * write


def _rates(call: Played) -> Rates:
    return call.rates or Rates(1, 0.1, call.rule.write_factor).times(_NOMINAL)
