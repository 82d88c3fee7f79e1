"""Healthy traffic, and the same traffic damaged at random, each played to a simulated cache."""

import copy
import random
from dataclasses import dataclass, replace

from testbed.traffic import LANGUAGES, STYLES, Chat, Recorder, Writer
from testbed.traffic.recorder import counts
from testbed.traffic.targets import EVERY, EXPLICIT, PREFIX


@dataclass
class Trial:
    about: str
    records: list
    # What the damage cost in reads, less the tokens that it took out of the prompts.
    lost_tokens: int
    healthy_reads: list[int]
    reads: list[int]

    @property
    def is_material(self):
        return self.lost_tokens >= max(500, 0.03 * sum(self.healthy_reads))


def trial(seed):
    rng = random.Random(f"damage {seed}")
    writer = Writer(rng, rng.choice(["en", *LANGUAGES]))
    workload = rng.choice([conversations, conversations, one_shots])
    healthy = workload(rng, writer)
    harm, where = rng.choice(HARMS), rng.choice(PLACES)
    when = rng.choice(["once", "some", "all", "from then on"])
    start, own_seed = rng.randrange(1, len(healthy) - 1), rng.random()
    damaged = [chat.fork() for chat in healthy]
    for number, chat in enumerate(damaged):
        due = {"once": number == start, "some": rng.random() < 0.4, "all": True}
        if due.get(when, number >= start):
            local = random.Random(own_seed) if when == "from then on" else rng
            where(chat, local, lambda items, new, local=local: harm(items, new, local))
    (_, before), (records, after) = play(healthy, seed), play(damaged, seed)
    lost = sum(
        max(read - now_read - max(prompt - now_prompt, 0), 0)
        for (prompt, read), (now_prompt, now_read) in zip(before, after, strict=True)
    )
    about = (
        f"{workload.__name__}, {healthy[0].target.name}: {harm.__name__} {where.__name__} {when}"
    )
    return Trial(about, records, lost, [read for _, read in before], [read for _, read in after])


def play(chats, seed):
    recorder, usage = Recorder(random.Random(seed), chats[0].target.cache), []
    for chat in chats:
        recorder.wait()
        response = recorder.answer(chat.url, request := chat.request(), "Done.")
        recorder.record(chat.url, request, response)
        usage.append(counts(response))
    return recorder.records, usage


def application(rng, writer, targets):
    sizes = {"head_tokens": rng.choice((1300, 2500)), "step_tokens": rng.choice((150, 400))}
    style = rng.choice(list(STYLES.values()))
    return Chat(writer, style, rng.choice(targets), tools=rng.randint(2, 5), **sizes)


def conversations(rng, writer):
    shared = application(rng, writer, EVERY)
    chats = [shared.fork() for _ in range(rng.randint(1, 3))]
    return [rng.choice(chats).step().fork() for _ in range(10)]


def one_shots(rng, writer):
    """Unrelated questions, perhaps behind worked examples or a document that they share."""
    shared = application(rng, writer, (*EXPLICIT, *PREFIX))
    shared.marks_part, examples = None, rng.choice((0, 0, 3))
    for _ in range(examples):
        shared.ask()
    if examples:
        shared.reply, shared.marks_part = writer.sentence(), -2
    document = [] if shared.target.marks or rng.random() < 0.5 else writer.lines(1500)
    return [shared.fork().ask("\n".join([*document, writer.prose(200)])) for _ in range(8)]


# Each harm changes a list in place. `new` makes an item, from an old one if it is given one.


def edit(items, new, rng):
    at = rng.randrange(len(items))
    items[at] = new(items[at])


def insert(items, new, rng):
    items.insert(rng.randrange(len(items)), new())


def drop(items, new, rng):
    if len(items) > 1:
        del items[rng.randrange(len(items))]


def move(items, new, rng):
    item = items.pop(rng.randrange(len(items)))
    items.insert(rng.randint(0, len(items)), item)


def repeat(items, new, rng):
    items.insert(rng.randrange(len(items)), rng.choice(items))


def _writer(chat, rng):
    writer = copy.copy(chat.writer)
    writer.rng = rng
    return writer


def tools(chat, rng, harm):
    writer = _writer(chat, rng)
    harm(
        chat.tools,
        lambda old=None: old | {"description": writer.sentence()} if old else writer.tool(),
    )


def sections(chat, rng, harm):
    writer, items = _writer(chat, rng), list(chat.sections.items())
    harm(items, lambda old=("Open tickets", []): (old[0], [*old[1], *writer.bullets(3)]))
    chat.sections = dict(items)


def system_lines(chat, rng, harm):
    _lines(rng.choice(list(chat.sections.values())), _writer(chat, rng), harm)


def system_words(chat, rng, harm):
    _words(rng.choice(list(chat.sections.values())), _writer(chat, rng), rng, harm)


def messages(chat, rng, harm):
    """All but the newest, which has to stay what the request asks."""
    writer, (*earlier, newest) = _writer(chat, rng), chat.history

    def new(old=None):
        if old and old.kind == "call":
            return replace(old, call_id=f"call_{rng.getrandbits(64):x}")
        return replace(old or chat.history[0], text=writer.prose(100))

    if earlier:
        harm(earlier, new)
    chat.history = [*earlier, newest]


def message_lines(chat, rng, harm):
    _in_a_message(chat, rng, lambda lines: _lines(lines, _writer(chat, rng), harm))


def message_words(chat, rng, harm):
    _in_a_message(chat, rng, lambda lines: _words(lines, _writer(chat, rng), rng, harm))


def _in_a_message(chat, rng, change):
    at = rng.choice([n for n, part in enumerate(chat.history) if part.kind != "call"])
    change(lines := chat.history[at].text.split("\n"))
    chat.history[at] = replace(chat.history[at], text="\n".join(lines))


def _lines(lines, writer, harm):
    harm(lines, lambda old=None: writer.sentence())


def _words(lines, writer, rng, harm):
    at = rng.randrange(len(lines))
    harm(words := lines[at].split(" "), lambda old=None: writer.word())
    lines[at] = " ".join(words)


HARMS = (edit, insert, drop, move, repeat)
PLACES = (tools, sections, system_lines, system_words, messages, message_lines, message_words)
