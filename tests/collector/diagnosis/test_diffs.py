"""Changed lines, as the terminal and the pages quote them."""

import pytest

from cachewhy_collector.diagnosis.diff import diffs


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("a b", "a\xa0b", ["- a\\x20b", "+ a\\xa0b"]),
        ("end", "end ", ["- end", "+ end\\x20"]),
        ("caf\xe9", "cafe\u0301", ["- caf\\xe9", "+ cafe\\u0301"]),
        ("on \u2714", "on \u2714\ufe0f", ["- on \u2714", "+ on \u2714\\ufe0f"]),
    ],
)
def test_lines_that_look_alike_are_told_apart(old, new, shown):
    assert diffs.lines([old], [new]) == shown


def test_a_stored_excerpt_keeps_both_ends_of_a_wide_change_and_is_cut_again_for_a_terminal():
    filler = "so on and " * 500
    old, new = (f"{filler}{a} {filler}{b} {filler}" for a, b in (("one", "two"), ("six", "ten")))
    stored = diffs.excerpts([old], [new]), diffs.excerpts([new], [old])
    _, added, more = diffs.lines(*stored, left_out=3)

    assert (len(stored[1][0]) < 800, len(added) < 220, more) == (True, True, "  … and 3 more")
    assert ("and six so" in added, "and ten so" in added) == (True, True)


def test_a_line_is_held_against_the_one_that_it_is_most_like():
    lines = diffs.marked(["Open tasks: 12"], ["A new first line", "Open tasks: 13"])
    assert [[run.text for run in line.runs if run.changed] for line in lines] == [
        ["12"],
        [],
        ["13"],
    ]
