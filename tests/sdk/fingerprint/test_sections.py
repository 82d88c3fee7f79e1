"""How a prompt is outlined: where its sections begin, and what kind of value a line holds."""

import msgspec
import pytest

import cachewhy
from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.fingerprint.outliner import MAX_LINES, MAX_SECTIONS
from cachewhy.fingerprint.values import mask, unordered
from cachewhy.model.exchange import Exchange
from cachewhy.model.outline import Capture


def outline(system):
    body = msgspec.json.encode({"messages": [{"role": "system", "content": system}]})
    exchange = Exchange(url="http://127.0.0.1/v1/chat/completions", request_body=body)
    [found] = Fingerprinter(b"key", Capture.TEXT).call(exchange)[1].values()
    return found


@pytest.mark.parametrize(
    ("system", "names"),
    [
        ("Hello.\n\n## Tasks (3 open)\n- a\n\n- b\n## Crew\nAda", [None, "Tasks", "Crew"]),
        ("Tasks\n=====\n- a\n\n**Crew**\nAda\n[Tone]\nKind", ["Tasks", "Crew", "Tone"]),
        ("<tasks>\n<task>a</task>\n</tasks>\nBe kind.", ["tasks", None]),
        ("Tasks:\n- a: open\n\nTime: noon\nPlace: home", ["Tasks", "Time", "Place"]),
        ("## Example\n```\n# a comment\n```\nDone.", ["Example"]),
        ("【任务】\n- 甲\n\n当前时间：中午", ["任务"]),
        ("## Offers\n<b>Sale</b> ends today\n<sku>A1</sku> is new\n<i>Hurry</i>", ["Offers"]),
        ("Be kind.\n\n- a\n- b\n\n- c\n- d", [None, None]),
    ],
)
def test_sections_follow_the_structure_that_people_write(system, names):
    assert [section.name for section in outline(system)] == names


def test_what_a_layout_holds_goes_by_its_own_name():
    layout = cachewhy.Layout("openai-chat")
    layout.pin("Account", "Gold member")
    layout.freeze("Tasks", "- a")
    request = layout.arrange(messages=[{"role": "user", "content": "Hi"}])
    content = request["messages"][0]["content"]

    assert [section.name for section in outline(content)] == ["Account", "Tasks"]


def test_a_huge_prompt_has_a_bounded_outline_that_still_shows_an_edit():
    text = "\n\n".join(f"Paragraph {n}." for n in range(3000))
    before, after = outline(text), outline(f"{text} More.")

    assert (len(before), len(before[-1].lines)) == (MAX_SECTIONS, MAX_LINES)
    assert before[:-1] == after[:-1]
    assert before[-1].lines[-1].hash != after[-1].lines[-1].hash


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("Now: 2027-01-02T08:00:01Z", "Now: 2027-01-02T08:00:59Z", "clock"),
        ("It is Friday, January 1, 2027", "It is Saturday, February 13, 2027", "clock"),
        ("Heute ist der 31. März 2027", "Heute ist der 1. April 2027", "clock"),
        ("今天是2027年1月2日", "今天是2027年11月13日", "clock"),
        ("Saved 3 days ago", "Saved 2 weeks ago", "age"),
        ("Saved yesterday", "Saved 2 days ago", "age"),
        ("Gespeichert vor 3 Tagen", "Gespeichert vor 4 Tagen", "age"),
        ("Request req_9f3kz81a", "Request req_a77b01zq", "id"),
        ("Run 0b0e8c1e-6f2a-4c3d-9e10-5a6b7c8d9e0f", "Run 3fa85f64", "id"),
        ("Tasks done: 2/5", "Tasks done: 12/15", "counter"),
    ],
)
def test_a_changed_value_is_told_by_its_kind(before, after, kind):
    (old_shape, old), (new_shape, new) = mask(before), mask(after)

    assert old_shape == new_shape
    assert {found for found, _ in old.items() ^ new.items()} == {kind}


def test_a_script_that_has_ended_is_still_found_to_be_the_application(run_program):
    done = run_program(
        """
        import atexit
        from cachewhy.source_index import CodeIndex

        def look():
            index = CodeIndex()
            index.refresh()
            print(*index.locate(["## House " + "rules of the shop"])[0])

        PROMPT = "## House rules of the shop"
        atexit.register(look)
        """
    )

    assert done.printed.startswith("program.py:")


def test_a_name_that_there_was_no_time_to_find_comes_with_a_later_batch(run_program):
    done = run_program(
        """
        import json
        from cachewhy.source_index import CodeIndex, catalog
        from cachewhy.model.exchange import Exchange
        from cachewhy.fingerprint.fingerprinter import Fingerprinter
        from cachewhy.model.outline import Capture

        body = json.dumps({"messages": [{"role": "system", "content": "## House rules"}]}).encode()
        index = CodeIndex()
        fingerprinter = Fingerprinter(b"key", Capture.NAMES, index)
        for catalog._PARSE_SECONDS in (-1, 60):
            index.refresh()
            _, outlines = fingerprinter.call(Exchange(url="/chat/completions", request_body=body))
            print(*(section.name for outline in outlines.values() for section in outline))
        """
    )

    assert done.printed.splitlines() == ["None", "House rules"]


def test_another_order_is_the_same_bag_and_another_symbol_is_not():
    assert unordered('{"a": [1, 2], "b": 3}') == unordered('{"b": 3, "a": [2, 1]}')
    assert unordered("☐ ship it") != unordered("☑ ship it")
    assert unordered("total > limit") != unordered("total < limit")


def test_the_budget_for_reading_code_stretches_while_nobody_waits(run_program):
    done = run_program(
        """
        from cachewhy.source_index import CodeIndex, catalog

        catalog._PARSE_SECONDS, catalog._AT_LEISURE = -1, -60
        HEADING = "## House rules"
        for hurried in (True, False):
            index = CodeIndex(lambda: hurried)
            index.refresh()
            print(index.name(HEADING, HEADING[3:]))
        """
    )

    assert done.printed.splitlines() == ["None", "House rules"]


def test_every_value_is_found_whole_amid_prose():
    spelt = ["Sept. 5, 2026", "Friday", "just now", "Today", "DEADBEEFCAFE", "xyzzy42", "٣"]

    shape, found = mask(" and so on? Yes, ".join(["Birthday", *spelt, "end"]))

    assert shape == b"andsoon?Yes".join([b"Birthday", *[b""] * len(spelt), b"end"])
    assert found == {
        "clock": " Sept. 5, 2026 Friday",
        "age": " just now Today",
        "id": " DEADBEEFCAFE xyzzy42",
        "counter": " ٣",
    }
