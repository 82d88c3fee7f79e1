"""Where a finding points within a section."""

from cachewhy.model.outline import Line, Location, Section
from cachewhy_collector.diagnosis.diff import edits


def place_of_change(before, after):
    """Each line is a hash, and the line of code that wrote it or None for data.

    Lines past 100 are constants, outside any function.
    """

    def text(rows):
        lines = tuple(
            Line(
                hash,
                20,
                hash,
                hash,
                locations=(Location("app.py", at, "ask" * (at < 100)),) if at else (),
            )
            for hash, at in rows
        )
        return edits.Text([Section(hash(lines[-2].hash), 99, 7, "heading", lines)], [0], [0])

    [edit] = edits.compare(text(before), text(after), "system prompt", 99)
    return [location.line for location in edit.locations]


def test_a_changed_line_is_found_where_it_was_written():
    assert place_of_change([(1, 10), (2, 40), (9, 12)], [(1, 10), (3, 40), (9, 12)]) == [40]


def test_a_changed_line_of_data_is_found_at_the_line_that_leads_to_it():
    opening, closing = [(1, 10), (2, 11), (3, 12)], [(9, 14)]
    assert place_of_change([*opening, (4, None), *closing], [*opening, (5, None), *closing]) == [12]


def test_a_constant_that_comes_or_goes_is_found_at_its_heading():
    assert place_of_change(
        [(1, 110), (2, 201), (9, 12)], [(1, 110), (2, 201), (3, 202), (9, 12)]
    ) == [110]
    assert place_of_change([(1, 10), (2, 201), (9, 12)], [(1, 10), (3, 202), (9, 12)]) == [10]


def test_a_template_that_is_a_constant_is_found_where_it_stands():
    assert place_of_change([(1, 10), (2, 201), (9, 12)], [(1, 10), (3, 201), (9, 12)]) == [201]
