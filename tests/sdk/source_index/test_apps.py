import pytest

from cachewhy.model.outline import Outlines
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.rules import Rules
from testbed.apps import survey


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    return {app: survey.run(app, tmp_path_factory.mktemp(app)) for app in survey.APPS}


def names(observed):
    _, call, outlines = observed[-1]
    return [section.name for section in outlines[call.prompt.hashes[0]]]


def findings(observed):
    """The locations blamed for each source."""
    known, found = Outlines(), {}
    diagnoser = Diagnoser(known, Rules())
    for _, call, outlines in observed:
        for segment, outline in outlines.items():
            known.add(segment, outline)
        for blame in diagnoser.diagnose(call).blames():
            found.setdefault((blame.source, blame.name), set()).update(map(str, blame.locations))
    return found


@pytest.mark.parametrize("app", survey.APPS)
def test_no_drifting_line_gets_a_wrong_location(observed, app):
    assert "wrong" not in survey.grade(app, observed[app]).values()


def test_nine_in_ten_drifting_lines_get_exactly_the_right_location(observed):
    grades = [grade for app in observed for grade in survey.grade(app, observed[app]).values()]
    written_by_code = [grade for grade in grades if grade != "rightly none"]
    assert written_by_code.count("right") >= 0.9 * len(written_by_code)


def test_sections_are_named_from_code(observed):
    assert names(observed["fstrings"]) == [None, "Session", "Task list", "Notes for …"]
    assert names(observed["wheel"]) == [None, "Staffing", "Queue"]


def test_headings_from_data_are_not_named(observed):
    assert names(observed["markdown"]) == [None, "Progress", "Scores", None]
    assert names(observed["database"]) == [None] * 4


def test_a_finding_carries_the_line_that_wrote_its_source(observed):
    found = {name: places for (_, name), places in findings(observed["wheel"]).items()}
    assert found["Staffing"] == {"helpdesk/data/agent.txt:4"}


def test_a_prompt_from_a_database_gives_one_finding_for_each_drifting_section(observed):
    assert list(findings(observed["database"]).values()) == [set(), set()]
