"""A finding's string is listed as the page gives it, and the dashboard says what came of that."""

import json
import random
import re
import shlex
from contextlib import closing

import pytest

from cachewhy.layout.fixes.fixer import Fixer
from cachewhy.layout.fixes.strings import parse
from cachewhy.model.call import Fixes
from cachewhy.model.outline import Capture
from testbed.collector import spans_of
from testbed.traffic import Writer
from testbed.traffic.recorder import Recorder
from testbed.traffic.targets import ANTHROPIC
from tests.dashboard.views.test_pages import Site

TITLE = 'Who\'s on "call"; $HOME <b>'
MARKER = {"cache_control": {"type": "ephemeral"}}


class Desk(Site):
    """Two agents. One has a roster that changes in its system prompt."""

    def __init__(self, path):
        super().__init__(path)
        rng = random.Random(1)
        self.writer, self.recorder = Writer(rng), Recorder(rng, ANTHROPIC.cache)
        self.heads = [f"## {name}\n{self.writer.prose(1500)}" for name in ("Support", "Grading")]

    def talk(self, conversations, strings=()):
        fixer, spans = Fixer(parse(strings)), []
        for number in range(conversations):
            history, head = [], self.heads[number == 0]
            for turn in range(8):
                if turn % 2 == 0:
                    roster = f"\n\n## {TITLE}\n" + "\n".join(self.writer.bullets(2))
                history.append({"role": "user", "content": self.writer.prose(250)})
                request = {"system": head + roster * (number > 0), "messages": history, **MARKER}
                body = json.dumps(request | {"model": ANTHROPIC.model}).encode()
                attempt = fixer.attempt(ANTHROPIC.url, body)
                sent = json.loads(attempt.body or body)
                self.recorder.wait()
                self.recorder.record(
                    ANTHROPIC.url, sent, self.recorder.answer(ANTHROPIC.url, sent, "ok")
                )
                fixes = attempt.outcome()(200)
                spans += spans_of(self.recorder.records[-1:], capture=Capture.TEXT, fixes=fixes)
                history.append({"role": "assistant", "content": self.writer.prose(250)})
        self.collector.send(spans)
        return self.collector.settle().findings()


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path / "desk.db")
    with closing(desk.collector.database):
        yield desk


def test_the_string_that_a_page_gives_fixes_its_finding_and_is_credited(desk):
    finding, *_ = found = desk.talk(3)
    text = desk.text(f"/findings/{finding.id}")
    python = re.search(r"instrument\(fixes=([^]]*\])\)Copy", text)[1]
    shell = re.search(r"cachewhy proxy (.*?)Copy", text)[1]
    assert json.loads(python) == shlex.split(shell)[-1:] == [finding.apply]
    assert finding.apply == 'append@section:Support=Who\'s on "call"… $HOME <b>'
    assert (
        "By the string" in text
        and finding.apply in desk.json("/plan")["plans"][0]["applied"]["strings"]
    )

    later = desk.talk(8, [finding.apply, "attach=Skills"])
    assert {f.id for f in later if f.agent == finding.agent} == {f.id for f in found}
    assert "attach=Skills in shop has changed none of the latest 64 calls" in desk.text("/")
    assert [each["mends"] for each in desk.json("/findings")["strings"]] == [
        {finding.id: TITLE},
        {},
    ]
    assert f"{TITLE} Fixed by cachewhy" in desk.text(f"/findings/{finding.id}")
    result = desk.json(f"/findings/{finding.id}")["result"]
    assert result["spend_after"] < result["spend_before"] / 2


def test_a_string_that_was_stopped_is_reported(desk):
    desk.talk(1)
    stopped = Fixes(stopped=("place_marker",))
    desk.recorder.wait()
    request = json.loads(desk.recorder.records[-1]["request_body"])
    desk.recorder.record(ANTHROPIC.url, request, desk.recorder.answer(ANTHROPIC.url, request, "ok"))
    desk.collector.send(spans_of(desk.recorder.records[-1:], fixes=stopped))
    desk.collector.settle()
    assert "place_marker in shop was stopped" in desk.text("/")
