"""One large service as its collector sees it: many hosts, long calls, wrong clocks, late spans.

No text is written or fingerprinted. Hashes are drawn at random, and a simulated cache gives the
counts, so each call's true cause is known.

    for export in exports(traffic(rate=1200, seconds=600)): ...
"""

import heapq
import random
from array import array
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from xxhash import xxh32_intdigest

from cachewhy.model import span as codec
from cachewhy.model.call import Caching, Call, Kind, Marker, Prompt, Usage
from cachewhy.model.outline import FIELDS_KEY, Field, Line, Outline, Outlines, Section
from cachewhy_collector.diagnosis.verdict import Cause
from cachewhy_collector.store.ids import call_id
from testbed.collector import span_of
from testbed.exports import Export

START, HOUR = 1_790_000_000, 3600
BYTES_PER_TOKEN = 4
MAX_SKEW_SECONDS, MAX_LATE_SECONDS = 5, 2 * HOUR
# The shares of turns that follow a pause of over five minutes, and of an hour.
SHORT_PAUSES, LONG_PAUSES = 0.02, 0.005
# A tenth of all lines are ones such as "Thanks!" or a closing tag. The others never repeat,
# but for the documents of a library.
COMMON_LINES, LIBRARY_DOCUMENTS = 200, 50_000


class Provider(NamedTuple):
    format: str
    host: str
    model: str
    ttl_seconds: int
    block_tokens: int
    marks: bool


OPENAI = Provider("openai-chat", "api.openai.com", "gpt-4.1", 1800, 128, False)
ANTHROPIC = Provider("anthropic-messages", "api.anthropic.com", "claude-sonnet-4-5", 300, 1, True)


class Feature(NamedTuple):
    """One kind of prompt in the service."""

    name: str
    provider: Provider
    tools: int
    max_turns: int
    # Between an answer and the next request, at most.
    think_seconds: float
    # The chance that another host takes the next turn.
    hops: float
    drifts: bool = False
    documents: int = 0


AGENT = Feature("agent", OPENAI, tools=20, max_turns=60, think_seconds=3, hops=0.02)
DRIFTING = AGENT._replace(name="drifting agent", drifts=True)
CHAT = Feature("chat", ANTHROPIC, tools=0, max_turns=12, think_seconds=60, hops=1)
RETRIEVAL = Feature("retrieval", OPENAI, 0, max_turns=1, think_seconds=0, hops=1, documents=10)
# Shares of the calls.
MIX = {AGENT: 0.4, DRIFTING: 0.2, CHAT: 0.25, RETRIEVAL: 0.15}


class Arrival(NamedTuple):
    # By a true clock. The call's own times are by its host's.
    time: float
    # With the id that the collector will give it.
    call: Call
    # Those that its host had not sent before.
    outlines: Outlines
    span_id: bytes
    feature: Feature
    cause: Cause
    # The id of the call that it was meant to extend.
    parent: str | None


def traffic(
    rate: float,
    seconds: float,
    *,
    mix: dict[Feature, float] = MIX,
    hosts: int = 200,
    late: float = 0.01,
    start: float = START,
    service: str = "fleet",
    seed: int = 0,
) -> Iterator[Arrival]:
    """`rate` calls a second start for so many `seconds`. They come in the order they arrive.

    A few more start an hour before, so that even a short run has parents that far back.
    """
    fleet = _Fleet(random.Random(seed), mix, hosts, late, service)
    for now in fleet.moments(rate * LONG_PAUSES, start - HOUR, min(seconds, HOUR)):
        yield from fleet.arrived(now)
        fleet.play(now, pause=HOUR)
    for now in fleet.moments(rate, start, seconds):
        yield from fleet.arrived(now)
        fleet.play(now)
    yield from fleet.arrived(float("inf"))


def batches(
    arrivals: Iterable[Arrival], size: int = 512, seconds: float = 1
) -> Iterator[list[Arrival]]:
    """As a gateway gathers them: until it has `size`, or the first has waited so many `seconds`."""
    batch: list[Arrival] = []
    for arrival in arrivals:
        if batch and (len(batch) == size or arrival.time > batch[0].time + seconds):
            yield batch
            batch = []
        batch.append(arrival)
    if batch:
        yield batch


def export(batch: Iterable[Arrival]) -> Export:
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for _, call, outlines, span_id, *_ in batch:
        attributes = codec.resource(call.service, "", "") | codec.attributes(call, outlines)
        span = span_of(attributes, call.started, call.duration_seconds)
        span.trace_id, span.span_id = bytes.fromhex(call.trace_id), span_id
        spans.append(span)
    return Export(request.SerializeToString(), gzipped=False)


def exports(arrivals: Iterable[Arrival], size: int = 512, seconds: float = 1) -> Iterator[Export]:
    return map(export, batches(arrivals, size, seconds))


class _Head:
    """A feature's tools and instructions. So many calls share them that they are always cached."""

    def __init__(self, rng: random.Random, feature: Feature) -> None:
        tools = [_section(_hash(rng), 600, 600, "tool", f"tool_{n}") for n in range(feature.tools)]
        self.rules = [_section(_hash(rng), 900, 90, "heading", f"Rule {n}") for n in range(12)]
        self.outlines = Outlines()
        for outline in (*([tool] for tool in tools), self.rules):
            self.outlines.add(_hash(rng), outline)
        self.hashes = list(self.outlines.segments)
        self.kinds = Kind.TOOL * feature.tools + Kind.SYSTEM
        self.sizes = [*(tool.size for tool in tools), sum(rule.size for rule in self.rules)]
        self.tokens = sum(self.sizes) // BYTES_PER_TOKEN
        self.known_to: set[int] = set()


class _Conversation:
    def __init__(self, rng: random.Random, feature: Feature, head: _Head, host: int) -> None:
        self.feature, self.head, self.host = feature, head, host
        self.turns_left = rng.randint(min(2, feature.max_turns), feature.max_turns)
        self.trace_id = rng.randbytes(16)
        self.hashes, self.kinds, self.sizes = array("q"), "", array("I")
        # How many of its segments each host has outlined.
        self.outlined: dict[int, int] = {}
        # Of its latest call.
        self.id: str | None = None
        self.started, self.tokens = 0.0, 0

    def grow(self, rng: random.Random) -> None:
        if not self.kinds:
            added = {Kind.USER: 3000 * self.feature.documents + rng.randint(1500, 2500)}
        elif self.feature.tools and rng.random() < 0.75:
            added = {Kind.TOOL_CALL: 200, Kind.TOOL_RESULT: rng.randint(1000, 3000)}
        else:
            added = {Kind.ASSISTANT: rng.randint(1000, 2500), Kind.USER: rng.randint(100, 600)}
        self.hashes.extend(_hash(rng) for _ in added)
        self.kinds += "".join(added)
        self.sizes.extend(added.values())

    def prompt(self, rng: random.Random) -> tuple[Prompt, Outlines]:
        head, outlines = self.head, Outlines()
        hashes, sizes = [*head.hashes, *self.hashes], [*head.sizes, *self.sizes]
        if self.host not in head.known_to:
            head.known_to.add(self.host)
            outlines = Outlines(dict(head.outlines.segments), dict(head.outlines.sections))
        if self.feature.drifts:
            clock, system = _clock(rng), self.feature.tools
            hashes[system] = _hash(rng)
            sizes[system] += clock.size
            outlines.segments[hashes[system]] = (*(rule.hash for rule in head.rules), clock.hash)
            outlines.sections[clock.hash] = clock
        for n in range(self.outlined.get(self.host, 0), len(self.kinds)):
            outlines.add(self.hashes[n], self._outline(n))
        self.outlined[self.host] = len(self.kinds)
        return Prompt(tuple(hashes), head.kinds + self.kinds, tuple(sizes)), outlines

    def _outline(self, n: int) -> Outline:
        """It follows from the segment's hash, so that nothing has to be kept."""
        hash, size = self.hashes[n] ^ 1, self.sizes[n]
        if self.kinds[n] != Kind.USER:
            line = _line(_short(hash, 0), size - 1, Field.CONTENT.value)
            return (Section(hash, size, FIELDS_KEY, "paragraph", (line,)),)
        seeds = [_short(hash, -n) for n in range(1, 1 + self.feature.documents)]
        found = {seed % LIBRARY_DOCUMENTS if seed % 7 == 0 else hash ^ seed for seed in seeds}
        documents = [_section(seed, 3000, 375, "heading") for seed in found]
        return *documents, _section(hash, size - 3000 * len(documents), 120, "paragraph")

    def outcome(self, now: float, tokens: int) -> tuple[Cause, Usage]:
        provider, cause, read = self.feature.provider, Cause.HIT, self.tokens or self.head.tokens
        if self.id and now - self.started > provider.ttl_seconds:
            cause, read = Cause.EXPIRED, self.head.tokens
        elif self.id and self.feature.drifts:
            cause, read = Cause.DRIFT, self.head.tokens
        read -= read % provider.block_tokens
        return cause, Usage(tokens, read, tokens - read if provider.marks else None, 300)


class _Fleet:
    def __init__(
        self, rng: random.Random, mix: dict[Feature, float], hosts: int, late: float, service: str
    ) -> None:
        self._rng, self._late, self._service = rng, late, service
        self._features, self._shares = list(mix), list(mix.values())
        self._heads = {feature: _Head(rng, feature) for feature in mix}
        self._skews = [rng.uniform(-1, 1) ** 3 * MAX_SKEW_SECONDS for _ in range(hosts)]
        self._serial = count()
        # Heaps by time: conversations that will go on, and spans on their way.
        self._waiting: dict[Feature, list[tuple[float, int, _Conversation]]] = {f: [] for f in mix}
        self._travelling: list[tuple[float, int, Arrival]] = []

    def moments(self, rate: float, start: float, seconds: float) -> Iterator[float]:
        now = start
        while (now := now + self._rng.expovariate(rate)) < start + seconds:
            yield now

    def arrived(self, now: float) -> Iterator[Arrival]:
        while self._travelling and self._travelling[0][0] <= now:
            yield heapq.heappop(self._travelling)[-1]

    def play(self, now: float, pause: float | None = None) -> None:
        """Makes one call: of a conversation that is ready to go on, or else of a new one."""
        rng, (feature,) = self._rng, self._rng.choices(self._features, self._shares)
        waiting, host = self._waiting[feature], rng.randrange(len(self._skews))
        if waiting and waiting[0][0] <= now:
            talk = heapq.heappop(waiting)[-1]
            talk.host = host if rng.random() < feature.hops else talk.host
        else:
            talk = _Conversation(rng, feature, self._heads[feature], host)
        arrival = self._call(talk, now)
        heapq.heappush(self._travelling, (arrival.time, next(self._serial), arrival))
        talk.turns_left -= 1
        if talk.turns_left:
            ready = now + arrival.call.duration_seconds + (pause or self._pause(feature))
            heapq.heappush(waiting, (ready, next(self._serial), talk))

    def _pause(self, feature: Feature) -> float:
        if (luck := self._rng.random()) < LONG_PAUSES + SHORT_PAUSES:
            return HOUR if luck < LONG_PAUSES else self._rng.uniform(320, 400)
        return self._rng.uniform(0, feature.think_seconds)

    def _call(self, talk: _Conversation, now: float) -> Arrival:
        rng, provider = self._rng, talk.feature.provider
        talk.grow(rng)
        prompt, outlines = talk.prompt(rng)
        cause, usage = talk.outcome(now, sum(prompt.sizes) // BYTES_PER_TOKEN)
        microseconds, span_id = round((now + self._skews[talk.host]) * 1e6), rng.randbytes(8)
        duration = round(120 ** rng.random(), 3)
        markers = Marker(len(talk.head.kinds)), Marker(len(prompt.kinds))
        call = Call(
            id=call_id(microseconds * 1000, talk.trace_id + span_id),
            trace_id=talk.trace_id.hex(),
            service=self._service,
            key_id="f1ee7000",
            format=provider.format,
            host=provider.host,
            model=provider.model,
            started=microseconds / 1e6,
            first_byte_seconds=round(rng.uniform(0.3, 1), 3),
            duration_seconds=duration,
            streamed=True,
            response_id=f"r-{span_id.hex()}",
            usage=usage,
            prompt=prompt,
            caching=Caching(markers=markers * provider.marks),
        )
        delay = rng.uniform(0, MAX_LATE_SECONDS if rng.random() < self._late else 1)
        parent, talk.id, talk.started, talk.tokens = talk.id, call.id, now, usage.prompt_tokens
        return Arrival(now + duration + delay, call, outlines, span_id, talk.feature, cause, parent)


def _hash(rng: random.Random) -> int:
    return rng.getrandbits(64) - 2**63


def _short(seed: int, number: int) -> int:
    return xxh32_intdigest(b"%d %d" % (seed, number))


def _line(hash: int, size: int, name: str | None = None) -> Line:
    return Line(hash, size, hash, hash ^ 1, name=name)


def _section(hash: int, size: int, width: int, opener: str, name: str | None = None) -> Section:
    """With lines of about `width` bytes."""
    drawn = [_short(hash, n) for n in range(max(1, size // width))]
    lines = [_line(n, (size - 1) // len(drawn)) for n in drawn]
    if not name:
        lines[1:] = [
            line if line.hash % 10 else _line(_short(0, line.hash // 10 % COMMON_LINES), 12)
            for line in lines[1:]
        ]
    size = sum(line.size for line in lines) + 1
    return Section(hash, size, hash ^ 2, opener, tuple(lines), name=name)


def _clock(rng: random.Random) -> Section:
    now = rng.getrandbits(32)
    lines = _line(1, 8), Line(now, 34, 2, now ^ 1, {"clock": now ^ 2}, name="Current time")
    return Section(_hash(rng), 43, 3, "heading", lines, name="State")
