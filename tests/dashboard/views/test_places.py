"""What a finding's page says of its place in the code."""

from types import SimpleNamespace

from cachewhy.model.outline import Capture, Location
from testbed.collector import spans_of
from tests.dashboard.views.test_pages import Site, drifting

CALL = Location("app.py", 7, "ask")
AT_THE_CALL = "That is where your code makes the call."
CALLED_FROM = "Your code made the call at app.py:7 in ask."


def page(tmp_path, *written_at):
    code = SimpleNamespace(
        generation=0, name=lambda line, title: title, locate=lambda lines: [written_at] * len(lines)
    )
    site = Site(tmp_path / "pages.db")
    site.collector.send(
        spans_of(drifting().records, "shop", Capture.NAMES, code=code, stack=(CALL,))
    )
    site.collector.settle()
    return site.text(site.finding())


def test_text_that_is_not_in_the_code_is_placed_at_the_call_and_the_page_says_so(tmp_path):
    text = page(tmp_path)
    assert "app.py:7 in ask" in text
    assert AT_THE_CALL in text
    assert CALLED_FROM not in text


def test_a_librarys_text_comes_with_the_applications_call(tmp_path):
    text = page(tmp_path, Location("prompts.py", 3, "render", "crewai"))
    assert "prompts.py:3 in render (library crewai)" in text
    assert CALLED_FROM in text
    assert AT_THE_CALL not in text


def test_the_applications_own_text_needs_no_note(tmp_path):
    text = page(tmp_path, Location("prompts.py", 3, "render"))
    assert "prompts.py:3 in render" in text
    assert AT_THE_CALL not in text
    assert CALLED_FROM not in text
