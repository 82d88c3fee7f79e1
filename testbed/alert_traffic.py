"""Seeded traffic to alert on: conversations against a simulated prefix cache."""

import math
import random
from bisect import bisect
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import accumulate, groupby, takewhile
from pathlib import Path

from sqlalchemy import delete

from cachewhy.fingerprint.hashing import Hasher
from cachewhy.fingerprint.outliner import Outliner
from cachewhy.formats.wire import Block
from cachewhy.model.call import Caching, Call, Kind, Prompt, Usage
from cachewhy.model.outline import Capture, Outline
from cachewhy_collector.alerts import queries
from cachewhy_collector.alerts.alert import Alert
from cachewhy_collector.alerts.alerter import Alerter
from cachewhy_collector.alerts.tables import ALERT, EVALUATED
from cachewhy_collector.diagnosis.diagnoser import Diagnoser
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Verdict
from cachewhy_collector.store import services
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.ids import call_id
from cachewhy_collector.store.sums.queries import Scope
from cachewhy_collector.store.sums.rollups import Rollup

START = 1_800_057_600  # A midnight.
DAY = 86_400
SERVICE, MODEL, HOST = "shop", "gpt-4o", "shop.openai.azure.com"
FAULT = "Task list"
_BLOCK, _MINIMUM, _TTL, _LATENCY = 128, 1024, 300, 2
_MEAN_CALLS = 10
_COMPACT_AT = 90_000
_TOOLS = 1200
_ROLES = (
    "Answer briefly and cite the order. ",
    "Sort the ticket and name its team. ",
    "Check the refund against policy.   ",
)


@dataclass(frozen=True)
class Profile:
    calls_per_minute: float  # By day, outside bursts.
    provider_misses: float
    # The share of calls on which a section that the team lives with changes.
    known_drift: float
    nights: bool = True
    # Each agent's share of the conversations.
    agents: tuple[float, ...] = (1,)


@dataclass(slots=True)
class Step:
    """One call. Its prompt is tools, a system prompt, then `turns`, in tokens."""

    time: float
    conversation: int
    agent: int
    turns: list[int]
    length: int
    tokens: int
    parent: "Step | None"
    epoch: int
    memory: int
    effort: int
    luck: float
    # The fault strikes calls, or whole conversations, whose draw is under its reach.
    draws: tuple[float, float]
    tasks: int = 0
    wording: int = 0
    release: int = 0
    read: int = 0


@dataclass
class Traffic:
    profile: Profile
    seed: str
    seconds: int
    steps: list[Step] = field(init=False)

    def __post_init__(self) -> None:
        self._rng = rng = random.Random(self.seed)
        self._system = rng.choice([600, 2000, 5000])
        days = range(self.seconds // DAY + 1)
        # Each day the prompt is edited twice: by a release, and with no release to show for it.
        self._releases = [(day + rng.uniform(0.35, 0.75)) * DAY for day in days]
        self._edits = [(day + rng.random()) * DAY for day in days]
        self._weather = [rng.uniform(0.85, 1.15) for _ in range(self.seconds // 3600 + 1)]
        steps = (s for n, time in enumerate(self._openings()) for s in self._converse(n, time))
        self.steps = sorted((s for s in steps if s.time < self.seconds), key=lambda s: s.time)

    def _awake(self, time: float) -> float:
        if not self.profile.nights:
            return 1
        return min(1, max(0.03, 0.5 - math.cos(2 * math.pi * (time / DAY - 0.1))))

    def _openings(self) -> Iterator[float]:
        rng, rate = self._rng, self.profile.calls_per_minute / _MEAN_CALLS / 60
        time = 0.0
        while (time := time + rng.expovariate(rate)) < self.seconds:
            if rng.random() < self._awake(time):
                yield time
        for _ in range(3 * self.seconds // DAY):
            began, length = rng.uniform(0, self.seconds), rng.choice([1, 120, 600])
            yield from (began + rng.random() * length for _ in range(round(20 + rate * 1800)))

    def _converse(self, number: int, time: float) -> Iterator[Step]:
        rng = self._rng
        scale = rng.lognormvariate(math.log(500), 0.9)
        pace = rng.lognormvariate(math.log(25 if self._awake(time) > 0.2 else 70), 0.5)
        restless, draw = self.profile.known_drift * rng.expovariate(1), rng.random()
        agent = bisect([*accumulate(self.profile.agents[:-1])], number * math.e % 1)
        turns: list[int] = []
        parent, epoch, memory, effort, tokens = None, 0, 0, 0, 0
        while True:
            if tokens > _COMPACT_AT:
                turns, epoch, tokens = [2000], epoch + 1, 2000
            if turns:
                turns.append(rng.randint(50, 400))
                memory += rng.random() < restless
                effort += rng.random() < 0.002
            turns.append(20 + min(60_000, int(scale * rng.lognormvariate(0, 0.8))))
            tokens += sum(turns[-2:])
            state = epoch, memory, effort, rng.random(), (rng.random(), draw)
            yield (parent := Step(time, number, agent, turns, len(turns), tokens, parent, *state))
            if rng.random() < 1 / _MEAN_CALLS:
                return
            away = rng.uniform(300, 1800) if rng.random() < 0.03 else 0
            time += _LATENCY + 1 + pace * rng.lognormvariate(0, 0.7) + away

    @property
    def head(self) -> int:
        return _TOOLS + self._system

    def serve(self, onset: float = math.inf, reach: float = 0, clustered: bool = False) -> None:
        """Plays the cache. From `onset` on, a release makes the last agent's task list drift."""
        warm: dict[tuple[int, int], list[float]] = {}
        for step in self.steps:
            step.release = sum(time <= step.time for time in self._releases)
            step.wording = step.release + sum(time <= step.time for time in self._edits)
            step.release += step.time >= onset
            struck = step.time >= onset and step.draws[clustered] < reach
            struck &= step.agent == len(self.profile.agents) - 1
            step.tasks = step.parent.tasks + struck if step.parent else 0
            written, used = warm.get((step.agent, step.wording), (math.inf, -math.inf))
            head_alive = step.time - used <= _TTL
            head_ready = head_alive and step.time - written >= _LATENCY
            self._serve(step, head_alive, head_ready)
            if not step.effort:
                warm[step.agent, step.wording] = [written if head_alive else step.time, step.time]

    def _serve(self, step: Step, head_alive: bool, head_ready: bool) -> None:
        parent, shared = step.parent, self.head if head_ready else 0
        # The sections that drift end the system prompt, and its wording opens it.
        ahead = shared and shared - 40
        if parent is None:
            read = shared
        elif step.epoch != parent.epoch or step.time - parent.time > _TTL:
            read = ahead
        elif step.effort != parent.effort:
            read = 0
        elif step.wording != parent.wording:
            read = ahead or _TOOLS
        elif step.memory != parent.memory:
            read = self.head - 40
        elif step.tasks != parent.tasks:
            read = self.head - 20
        else:
            read = self.head + parent.tokens
        if step.luck < self.profile.provider_misses * self._weather[int(step.time // 3600)]:
            read = 0
        step.read = read // _BLOCK * _BLOCK if read >= _MINIMUM else 0

    def hit_rate(self, since: float, until: float = math.inf, agent: int | None = None) -> float:
        steps = [s for s in self.steps if since <= s.time < until and agent in (None, s.agent)]
        return sum(s.read for s in steps) / (sum(self.head + s.tokens for s in steps) or 1)

    def diagnosed(self, until: float = math.inf) -> Iterator[tuple[Call, Verdict]]:
        outliner = Outliner(Hasher(b"benchmark"), Capture.TEXT, None)
        outlines: dict[int, Outline] = {}
        diagnoser = Diagnoser(outlines, Rules())
        for step in takewhile(lambda step: step.time < until, self.steps):
            own = [step.conversation * bool(n) + n / 1000 for n in (step.memory, step.tasks)]
            if (system := hash((step.agent, step.wording, *own))) not in outlines:
                outlines[system] = outliner.outline(Block(Kind.SYSTEM, self._text(step)))[0]
            call = self._call(step, system)
            yield call, diagnoser.diagnose(call)

    def _text(self, step: Step) -> str:
        def note(version: int) -> str:
            return _word(version and step.conversation * 1000 + version).ljust(60, ".")

        rules = (_ROLES[step.agent] * 12 + "\n") * (self._system * 4 // 421)
        return (
            f"# Guidelines\nBe {_word(step.wording)}.\n\n# Policy\n{rules}\n"
            f"# Memory\n{note(step.memory)}\n\n# {FAULT}\n{note(step.tasks)}\n"
        )

    def _call(self, step: Step, system: int) -> Call:
        turns = step.turns[: step.length]
        history = [hash((step.conversation, step.epoch, i)) for i in range(len(turns))]
        kinds = "TS" + ("UA" * len(turns))[: len(turns)]
        sizes = [4 * tokens for tokens in (_TOOLS, self._system, *turns)]
        return Call(
            id=call_id(int((START + step.time) * 1e9), b"%d" % step.conversation),
            service=SERVICE,
            release=f"1.{step.release}",
            conversation=str(step.conversation),
            host=HOST,
            model=MODEL,
            started=START + step.time,
            duration_seconds=_LATENCY,
            usage=Usage(self.head + step.tokens, step.read),
            prompt=Prompt([1 + step.agent, system, *history], kinds, sizes),
            caching=Caching(settings={"effort": step.effort}),
        )


def _word(number: int) -> str:
    """Letters, since the diagnosis would take digits for a counter."""
    return "".join("bcdfghjklm"[int(digit)] + "a" for digit in str(number))


def through_collector(traffic: Traffic, folder: Path, until: float = math.inf) -> list[Alert]:
    """Real verdicts, rollups, SQLite and alerter. Oldest first."""
    with closing(Database(folder / f"{traffic.seed}.db")) as database:
        with database.write() as connection:
            if not services.names(connection):
                services.enrol(connection, [SERVICE])
                for _, day in groupby(traffic.diagnosed(until), lambda c: c[0].started // DAY):
                    rollup = Rollup(SERVICE, Rules())
                    for call, verdict in day:
                        rollup.add(call.id, rollup.part(call, verdict))
                    rollup.save(connection)
            for table in (ALERT, EVALUATED):
                connection.execute(delete(table))
        Alerter(database, clock=lambda: START + traffic.seconds + DAY).evaluate()
        with database.read() as connection:
            return [record.alert for record in queries.alerts_in(connection, Scope(), 0)[::-1]]
