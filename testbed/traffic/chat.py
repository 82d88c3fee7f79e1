"""One conversation of a made-up application, which is healthy until a test disturbs it."""

import copy
import json
from dataclasses import replace
from urllib.parse import quote

from .wire import Draft, Part

STATIC_TOPICS = ("Role", "Guidelines", "Output format")


class Chat:
    """Each step adds `step_tokens` or more, so that rounding cannot hide the loss of one."""

    def __init__(self, writer, style, target, *, head_tokens=1500, step_tokens=400, tools=3):
        self.writer, self.style, self.target = writer, style, target
        self.step_tokens = step_tokens
        self.tools = [writer.tool() for _ in range(tools)]
        self.sections = {topic: writer.lines(head_tokens // 3) for topic in STATIC_TOPICS}
        # System blocks ahead of the sections, and behind their marker.
        self.preamble, self.postscript = [], []
        self.history = []
        self.settings = {}
        self.marks_head = True
        # The index in the history of the marked part, if any.
        self.marks_part = -1
        self.ttl = None
        self.terse = True
        # What the latest call answered, and the size of its prompt.
        self.reply = None
        self.prompt_tokens = 0

    def fork(self):
        """A copy that goes its own way. Fork a new chat for another user of the same head."""
        shared = (self.writer, self.style, self.target)
        return copy.deepcopy(self, {id(value): value for value in shared})

    def title(self, topic):
        return self.writer.title(topic) if self.style.translated else topic

    def render(self, sections):
        return self.style.render((self.title(topic), lines) for topic, lines in sections.items())

    def show(self, topic, lines, at=None):
        """Set a section of the system prompt. A new one goes to `at`, or anywhere."""
        if topic not in self.sections:
            items = list(self.sections.items())
            at = self.writer.rng.randint(0, len(items)) if at is None else at
            self.sections = dict([*items[:at], (topic, lines), *items[at:]])
        self.sections[topic] = lines

    def ask(self, text=None):
        self._add_reply()
        self.history.append(Part("user", text or self.writer.prose(self._size())))
        return self

    def work(self, subject=None, *, calls=1, thinking=False):
        """Add a round of tool calls about `subject`, and their results."""
        writer = self.writer
        if thinking:
            self.history.append(Part("thinking", writer.prose(self._size()), writer.identifier()))
        self._add_reply()
        ids = [f"call_{writer.rng.getrandbits(64):x}" for _ in range(calls)]
        for call_id in ids:
            arguments = {"target": subject or writer.phrase(), "reason": writer.word()}
            tool = writer.rng.choice(self.tools)["name"]
            text = json.dumps(arguments, ensure_ascii=False)
            self.history.append(Part("call", text, call_id, tool))
        self.history += [Part("result", writer.data(self._size() // calls), i) for i in ids]
        return self

    def step(self):
        works = self.history and self.tools and self.writer.rng.random() < 0.5
        return self.work() if works else self.ask()

    def rewrite(self, kind, change):
        """Replace the text of each part of one kind with `change(text)`."""
        self.history = [
            replace(part, text=change(part.text)) if part.kind == kind else part
            for part in self.history
        ]

    @property
    def url(self):
        return self.target.url.format(model=quote(self.target.model))

    def request(self, history=None):
        """The request body, with `history` in place of the stored one if given."""
        system = [Part("system", text) for text in self.preamble + self.render(self.sections)]
        history = list(history or self.history)
        if self.target.marks and self.marks_head:
            system[-1] = replace(system[-1], marked=True)
        if self.target.marks and self.marks_part is not None:
            history[self.marks_part] = replace(history[self.marks_part], marked=True)
        system += [Part("system", text) for text in self.postscript]
        settings = self.target.settings | self.settings
        return self.target.spell(
            Draft(self.target.model, self.tools, system, history, self.ttl, self.terse, settings)
        )

    def _add_reply(self):
        if self.history:
            self.history.append(Part("assistant", self.reply or self.writer.sentence()))
        self.reply = None

    def _size(self):
        return self.writer.rng.randint(self.step_tokens, self.step_tokens * 3 // 2)
