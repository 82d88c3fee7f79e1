"""What calls share is stored once, and every prompt comes back as it was sent."""

import random

from sqlalchemy import func, select

from cachewhy.model.call import Caching, Prompt
from cachewhy.model.outline import Line, Outlines, Section
from cachewhy_collector.store.records.outlines import StoredOutlines
from cachewhy_collector.store.tables import CALL, PIECE
from tests.collector.spans import STARTED, good_span, stored

HASHES = [random.Random(n).getrandbits(63) - 2**62 for n in range(9000)]


def prompt(head, history):
    kinds = (head + "UA" * history)[: len(head) + history]
    return Prompt(tuple(HASHES[: len(kinds)]), kinds, tuple(range(len(kinds))))


def stored_bytes(collector):
    with collector.database.read() as connection:
        sizes = (select(func.sum(func.length(table.c.body))) for table in (CALL, PIECE))
        return sum(map(connection.scalar, sizes))


def test_what_a_call_says_of_caching_comes_back_whole(collector):
    caching = Caching(
        settings={"task_budget": 7}, written_ttl_seconds=300, long_write_tokens=0, cleared_tokens=9
    )
    collector.send([good_span(caching=caching)])
    assert [call.caching for call in stored(collector)] == [caching]


def test_prompts_of_every_length_come_back_whole(collector):
    lengths = (0, 1, 15, 16, 17, 32, 255, 256, 257, 272, 497, 8000)
    prompts = [prompt(head, n) for head in ("", "S", "TTT", "TTSS") for n in lengths]
    collector.send([good_span(started=STARTED + n, prompt=p) for n, p in enumerate(prompts)])
    assert [call.prompt for call in stored(collector)] == prompts


def test_a_turn_takes_no_more_room_late_in_a_conversation(sqlite_collector):
    def size_after(turns):
        spans = [good_span(started=STARTED + n, prompt=prompt("TTS", 2 * n + 1)) for n in turns]
        sqlite_collector.send(spans)
        return stored_bytes(sqlite_collector)

    early, before_late = size_after(range(120)), size_after(range(120, 600))
    assert size_after(range(600, 720)) - before_late < 1.03 * early


def test_a_new_line_in_a_long_section_does_not_store_the_others_again(collector):
    lines, sizes = [Line(hash % 2**32, 40, n, n) for n, hash in enumerate(HASHES[:300])], []
    for number in (1, 2):
        lines.insert(100, Line(number, 40, 0, 0))
        outlines = Outlines()
        outlines.add(number, outline := (Section(-number, 9000, 7, "heading", tuple(lines)),))
        collector.send([good_span(outlines)])
        sizes.append(stored_bytes(collector))
        with collector.database.read() as connection:
            assert StoredOutlines(connection, "shop").get(number) == outline
    assert sizes[1] < 1.3 * sizes[0]
