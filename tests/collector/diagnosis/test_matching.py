import random

import pytest

from cachewhy_collector.diagnosis.diff.sequences import gaps


@pytest.mark.parametrize("length", [30, 3000])
@pytest.mark.parametrize("values", [2, 1000, 10**9])
def test_filling_the_gaps_turns_the_old_sequence_into_the_new(length, values):
    rng = random.Random(length + values)
    old = rng.choices(range(values), k=length)
    new = old.copy()
    for _ in range(8):
        at = rng.randrange(length)
        new[at : at + rng.randint(0, 3)] = rng.sample(old, rng.randint(0, 3))

    for gone, come in reversed(list(gaps(old, new))):
        old[gone.start : gone.stop] = new[come.start : come.stop]

    assert old == new


def test_a_cut_from_a_long_sequence_of_mostly_repeats_is_one_gap():
    old = [n if n % 10 == 0 else -1 for n in range(20_000)]

    assert [(len(gone), len(come)) for gone, come in gaps(old, old[20:])] == [(20, 0)]
