"""The stage on which a scenario is played: it records each call together with its label."""

import random
import zlib

from testbed.traffic import LANGUAGES, STYLES, Chat, Recorder, Writer
from testbed.traffic.recorder import counts

from .judge import LOSSES, Finding, Labels

CATALOGUE = {}
# A call that opens a conversation under a head that others may have warmed.
OPENING = "cold hit"
ANY = ""


def scenario(*targets, grows=False):
    """Add a scenario to the catalogue. If its history only `grows`, the total loss is labelled."""

    def register(play):
        def build(seed):
            # Consecutive seeds visit each target and each style in turn.
            turn = zlib.crc32(play.__name__.encode()) + seed
            style = list(STYLES)[turn % len(STYLES)]
            target = targets[(turn + seed // len(STYLES)) % len(targets)]
            scene = Scene(random.Random(f"{play.__name__} {seed}"), target, style)
            play(scene)
            if grows:
                scene.labels.lost_tokens = scene.lost_tokens
            return scene

        CATALOGUE[play.__name__] = build
        return play

    return register


class Scene:
    """Causes and fixes are given as words in one string, of which any is accepted."""

    def __init__(self, rng, target, style):
        language = rng.choice(["en", *LANGUAGES])
        self.rng, self.target, self.style = rng, target, STYLES[style]
        self.about = f"{target.name}, {style}, {language}"
        self.writer = Writer(rng, language)
        self.recorder = Recorder(rng, target.cache)
        self.records = self.recorder.records
        self.labels = Labels()
        self.lost_tokens = 0

    def chat(self, **sizes):
        usual = {
            "head_tokens": self.rng.choice((1300, 2000, 4500)),
            "step_tokens": self.rng.choice((400, 700)),
            "tools": self.rng.randint(2, 6),
        }
        return Chat(self.writer, self.style, self.target, **usual | sizes)

    def send(self, chat, causes="hit", history=None, *, after=None, served=None):
        """Make a call `after` some seconds. `served` is the history once a gateway has had it."""
        self.recorder.wait(after)
        request = chat.request(history)
        chat.reply = self.writer.sentence()
        arrived = chat.request(served) if served else request
        response = self.recorder.answer(chat.url, arrived, chat.reply)
        self.record(chat, request, response, causes)
        prompt_tokens, read_tokens = counts(response)
        if LOSSES.intersection(causes.split()):
            self.lost_tokens += max(
                chat.target.reusable_tokens(chat.prompt_tokens) - read_tokens, 0
            )
        chat.prompt_tokens = prompt_tokens
        return response

    def record(self, chat, request, response, causes, status=200):
        self.recorder.record(chat.url, request, response, status)
        self.labels.causes.append(causes.split())

    def begin(self, chat=None, steps=0, causes="cold"):
        """Open a conversation and take some healthy steps."""
        chat = chat or self.chat()
        self.send(chat.ask(), causes)
        self.proceed(chat, steps)
        return chat

    def proceed(self, chat, steps, causes="hit"):
        for _ in range(steps):
            self.send(chat.step(), causes)

    def unobserve(self, calls):
        """Forget a slice of the calls, as if nothing had been watching."""
        del self.records[calls], self.labels.causes[calls]

    def expect(self, causes, fixes, *source):
        self.labels.findings.append(Finding(causes.split(), fixes.split(), list(source)))

    def expect_drift(self, fixes, *topics):
        """Expect a finding that is named for one of the topics, if the style shows their titles."""
        titles = [title for topic in topics for title in (topic, self.writer.title(topic))]
        self.expect("drift", fixes, *(titles if self.style.titled else ()))

    def tolerate(self, causes):
        self.labels.may_also_find += causes.split()

    def session(self, topic, value):
        """The lines of a section in which only the line for `topic` ever changes."""
        return ["Channel: web", f"{self.writer.title(topic)}: {value}", "Plan: business"]

    def clock(self):
        return self.session("Local time", self.writer.clock(self.recorder.now))
