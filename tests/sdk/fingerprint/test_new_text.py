"""A long user text costs little while it is new, and is looked at closely once it recurs."""

import json
import random

import pytest

import cachewhy
from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.fingerprint.recut import recut
from cachewhy.fingerprint.skeletons import MAX_USER_LINES
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture

# For a reader that keeps nothing, and as in an application.
OFFLINE, LIVE = None, set()


class Process:
    def __init__(self):
        self._fingerprinter = Fingerprinter(b"key", Capture.TEXT)

    def outline(self, text, role="user", sent=LIVE):
        body = json.dumps({"messages": [{"role": role, "content": text}]}).encode()
        exchange = Exchange(url="/chat/completions", request_body=body)
        [outline] = self._fingerprinter.call(exchange, sent)[1].values()
        return outline


def fine(text):
    return Process().outline(text, sent=OFFLINE)


def prose(rng, lines, width=60):
    return "\n".join("".join(rng.choices("ghijklmnoü  ", k=width)) + "." for _ in range(lines))


def document(rng):
    forms = ["## {}\n{}", "<{0}>\n{1}\n</{0}>", "{1}", "{}\n-----\n{}", "---\n{1}", "{}: {}"]
    return "\n\n".join(
        rng.choice(forms).format(f"part{n}", prose(rng, rng.randint(1, 6), rng.choice([30, 400])))
        for n in range(20)
    )


def lines_of(outline):
    return [line for section in outline for line in section.lines]


def is_rough(line):
    return line.hash == line.masked_hash == line.unordered_hash and not line.values


@pytest.mark.parametrize("seed", range(20))
def test_new_text_has_the_same_lines_and_can_be_divided_as_if_it_had_recurred(seed):
    text = document(random.Random(seed))
    rough, exact = Process().outline(text), fine(text)

    def essence(outline):
        return [(line.hash, line.size, line.text) for line in lines_of(outline)]

    assert essence(rough) == essence(exact)
    assert sum(map(is_rough, lines_of(rough))) >= len(lines_of(rough)) - 12
    assert {s.hash for s in rough if s.rough}.isdisjoint(s.hash for s in exact)
    assert recut(rough, exact) == exact


def test_a_changed_heading_still_opens_its_section_in_rough_text():
    rng = random.Random(0)
    template = f"## Rules\n{prose(rng, 40)}\n\n## Tasks ({{}} open)\n{prose(rng, 40)}"
    before, after = Process().outline(template.format(3)), fine(template.format(4))

    rules, tasks = recut(before, after)

    assert rules == after[0]
    assert (tasks.key, tasks.lines[1:]) == (after[1].key, after[1].lines[1:])
    assert tasks.hash != after[1].hash


def test_steady_text_behind_new_text_is_fine_from_its_second_sight():
    rng, process = random.Random(0), Process()
    rubric = f"## Rubric\n{prose(rng, 20)}\nGraded at: 12:0{{}}\n{prose(rng, 20)}"
    texts = [f"## Essay\n{prose(rng, 80)}\n\n{rubric.format(n)}" for n in range(2)]

    first, second = map(process.outline, texts)

    assert [(section.name, section.rough) for section in first] == [("Essay", True)]
    assert [(section.name, section.rough) for section in second[:1]] == [("Essay", True)]
    assert second[1:] == fine(texts[1])[1:]


def test_a_list_recurs_though_every_line_has_a_new_value():
    notes, process = prose(random.Random(0), 80).split("\n"), Process()
    texts = ["\n".join(f"{note} ({age} days ago)" for note in notes) for age in (3, 4)]

    assert [process.outline(text) == fine(text) for text in texts] == [False, True]


def well_read(rng, texts):
    """A process that has seen these texts, though not lately."""
    process = Process()
    for text in [*texts, *(prose(rng, 60) for _ in range(10))]:
        process.outline(text)
    return process


def library(rng):
    """Some documents, and a process that has seen each among new text."""
    documents = [prose(rng, 8, width=300) for _ in range(6)]
    return documents, well_read(rng, [f"{prose(rng, 9)}\n{text}" for text in documents])


def rough_share(outline):
    return sum(map(is_rough, lines_of(outline))) / len(lines_of(outline))


def test_documents_that_met_by_chance_stay_rough():
    documents, process = library(random.Random(0))

    assert rough_share(process.outline("\n".join(["Read:", *documents, "Why?"]))) > 0.9


def test_documents_that_meet_again_in_any_order_are_fine():
    rng = random.Random(0)
    documents = [prose(rng, 8, width=300) for _ in range(6)]
    process = well_read(rng, ["\n".join(["Read:", *documents, "Why?"])])
    text = "\n".join(["See:", *reversed(documents), "How?"])

    assert process.outline(text) == fine(text)


def test_documents_whose_values_changed_are_fine_wherever_they_were_seen():
    documents, process = library(random.Random(0))
    text = "\n".join(["Read:", *documents, "Why?"]).replace(".", ". Seen 3 days ago.")

    assert process.outline(text) == fine(text)


@pytest.mark.parametrize(
    ("template", "lately"),
    [("{rubric}\n{0}\n{1}", False), ("{0}\n{1}\n{rubric}", False), ("{0}\n{rubric}\n{1}", True)],
)
def test_a_short_rubric_is_fine_if_it_opens_or_closes_a_template_or_came_lately(template, lately):
    rng = random.Random(0)
    rubric = prose(rng, 20)
    first, second = (template.format(prose(rng, 99), prose(rng, 99), rubric=rubric) for _ in "ab")
    process = well_read(rng, [first])
    if lately:
        process.outline(first)

    inner = [line for line in lines_of(process.outline(second)) if line.text in rubric]

    assert len(inner) == 20
    assert not any(map(is_rough, inner))


def test_new_rows_of_numbers_do_not_recur():
    rng, process = random.Random(0), Process()
    for _ in range(3):
        table = "\n".join(f"{rng.random():.6f},{rng.random():.6f}" for _ in range(300))
        assert process.outline(table)[0].rough


def test_a_transcript_stays_fine_as_it_grows_long():
    rng, process, transcript = random.Random(0), Process(), ""
    for _ in range(12):
        transcript += f"User: {prose(rng, 10)}\n"
        assert process.outline(transcript) == fine(transcript)


def test_system_text_and_the_ends_of_a_new_message_are_always_fine():
    text = f"Time: 12:00\n\n<found>\n{prose(random.Random(0), 99)}\n</found>\n\n"
    text += f"{prose(random.Random(1), 99)}\n\nTicket: 4711"

    outline = Process().outline(text)

    assert [section.name for section in (outline[0], outline[-1])] == ["Time", "Ticket"]
    assert [list(s.lines[0].values) for s in (outline[0], outline[-1])] == [["clock"], ["counter"]]
    assert Process().outline(text, "system") == fine(text)


def test_new_text_keeps_the_name_of_its_tag_or_its_source():
    rng = random.Random(0)
    passages = cachewhy.source("passages", prose(rng, 60))
    text = f"<found>\n{prose(rng, 60)}\n</found>\n\n{prose(rng, 60)}\n{passages}\n{prose(rng, 60)}"

    def sizes(outline):
        return [(section.name, section.size) for section in outline]

    assert sizes(Process().outline(text)) == sizes(fine(text))


@pytest.mark.parametrize("sent", [OFFLINE, LIVE])
def test_a_user_text_has_a_bounded_number_of_lines_that_still_shows_an_edit(sent):
    text = prose(random.Random(0), 2 * MAX_USER_LINES, width=8)
    before, after = (lines_of(Process().outline(text + end, sent=sent)) for end in "ab")

    assert len(before) == MAX_USER_LINES
    assert before[:-1] == after[:-1]
    assert before[-1].hash != after[-1].hash
