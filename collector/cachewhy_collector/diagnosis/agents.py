"""An agent is one kind of prompt within a service: calls that share a head, or a call site."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from msgspec import Struct
from msgspec.msgpack import encode
from xxhash import xxh32_intdigest

from cachewhy.model.outline import Line, Location
from cachewhy_collector.diagnosis.causes.baseline import Baseline
from cachewhy_collector.diagnosis.entry import Entry, Key, OutlineSource
from cachewhy_collector.diagnosis.matching.index import Index
from cachewhy_collector.diagnosis.matching.overlap import ALIKE, Overlap

# A shorter line may be a heading or a label, which many prompts have.
_SENTENCE_BYTES, _OPENING_LINES = 40, 20
# A call site that brought this many new prompts within the horizon makes them from data.
_MOST_NEW = 24
_QUOTED_CHARACTERS = 32
_MOST_TRAITS = 64
# How much of their instructions two calls share: with only a value changed, and with much data.
_NEARLY_ALL, _SOME = 0.98, 0.2


class Sketch(Struct, array_like=True):
    """What an agent can be named after."""

    # The frames that make its calls, or else the place that wrote its opening sentence.
    places: tuple[Location, ...]
    # That sentence, if its text was captured.
    words: str = ""
    # What else in its requests a fix string can be limited to, the steadiest first.
    traits: tuple[str, ...] = ()


def identify(
    entry: Entry, base: Baseline | None, near: list[Overlap], index: Index, outlines: OutlineSource
) -> tuple[int, list[Key]]:
    """The call's agent, and the keys that tell later calls of it.

    An agent goes by its opening sentence, tools and call site. It outlives an edit to them, since a
    call that is much like one of those `near` it takes over that one's agent.
    """
    if base and base.overlap.is_parent and base.old.verdict.trail.agent:
        old = base.old
        if old.head_key == entry.head_key and old.call.stack == entry.call.stack:
            return old.verdict.trail.agent, []
    # With the service in it, an id alone tells which agent is meant.
    site, sentence = [entry.call.service, *_site(entry)], _sentence(entry, outlines)
    own = _number(site, sentence, *sorted(_tools(entry, outlines)))
    key: Key = "agent", f"{own:x}"
    for overlap in [base.overlap, *near] if base else near:
        # A change is held against an unrelated call only if the rest of the two is one prompt.
        varied = base and overlap is base.overlap and base.changes and not overlap.is_parent
        if (known := overlap.old.verdict.trail.agent) == own:
            return own, []
        if known and _is_alike(overlap, outlines, varied=bool(varied)):
            return known, [key]
    if earlier := index.latest(entry, key):
        return earlier.verdict.trail.agent, [key]
    new: Key = "new agent", f"{_number(site, 0):x}"
    crowded = len(list(index.recent(entry, new, _MOST_NEW))) == _MOST_NEW
    return _number(site, 0) if crowded else own, [key, new]


def sketch(entry: Entry, outlines: OutlineSource) -> Sketch:
    line = _opening(entry, outlines)
    words = line.text if line and line.text else ""
    cut = f"{words[:_QUOTED_CHARACTERS]}{'…' * (len(words) > _QUOTED_CHARACTERS)}"
    return Sketch(
        entry.call.stack or (line.locations[:1] if line else ()), cut, _traits(entry, outlines)
    )


def limits(sketches: Mapping[str, Sketch], agent: str) -> list[str] | None:
    """What keeps a fix string to one of these agents, the best first. None if it is alone."""
    others = {limit for id, each in sketches.items() if id != agent for limit in _limits(each)}
    if sketches.keys() <= {agent}:
        return None
    own = _limits(sketches[agent]) if agent in sketches else ()
    return [limit for limit in own if limit not in others]


def _limits(sketch: Sketch) -> list[str]:
    frames = [place for place in sketch.places if place.line and place.file.endswith(".py")]
    return [
        *(f"{frame.file}:{frame.function}" for frame in frames if frame.function),
        *sketch.traits,
    ]


def _traits(entry: Entry, outlines: OutlineSource) -> tuple[str, ...]:
    system, tools = range(entry.tools, entry.head), range(entry.tools)
    titled = (s for s in entry.sections(system, outlines) if s.opener == "heading")
    traits = [f"section:{section.name}" for section in titled if _is_fixed(section.name)][
        :_MOST_TRAITS
    ]
    traits += [f"tool:{tool.name}" for tool in entry.sections(tools, outlines) if tool.name]
    return (*traits[: 2 * _MOST_TRAITS], *[f"model:{entry.call.model}"] * bool(entry.call.model))


def _is_fixed(title: str | None) -> bool:
    return bool(title) and not any(map(str.isdigit, title or ""))


def names(sketches: Mapping[str, Sketch]) -> dict[str, str]:
    """For one service's agents, the oldest first. A helper that several call names none of them."""
    options = {agent: list(dict.fromkeys(_options(each))) for agent, each in sketches.items()}
    uses = Counter(name for own in options.values() for name in own)
    found = {}
    for number, (agent, own) in enumerate(options.items(), 1):
        numbered = f"{own[0]} #{number}" if own else f"agent {number}"
        found[agent] = next((name for name in own if uses[name] == 1), numbered)
    return found


def _options(sketch: Sketch) -> Iterator[str]:
    places = [place for place in sketch.places if place.line]  # The others are only hashes.
    for place in places:
        named = place.function and not place.function.startswith("<")
        yield f"{place.file}:{place.function}" if named else place.file
    yield from (f"{place.file}:{place.line}" for place in places)
    if sketch.words:
        yield f"“{sketch.words}”"


def _is_alike(overlap: Overlap, outlines: OutlineSource, *, varied: bool) -> bool:
    """Agents may share a preamble: the more else differs, the more instructions must agree."""
    old, new = overlap.old, overlap.new
    ours, theirs = _tools(new, outlines), _tools(old, outlines)
    same_tools = 2 * len(ours & theirs) >= min(len(ours), len(theirs))
    if (old.tools, new.tools) == (old.head, new.head):
        return _is_same_code(old, new) and (varied or overlap.head_likeness >= ALIKE)
    likeness = overlap.likeness(range(old.tools, old.head), range(new.tools, new.head))
    if not (same_tools and _is_same_code(old, new)):
        return likeness >= _NEARLY_ALL
    if varied or likeness >= ALIKE:
        return True
    was, now = (next(_lines(entry, outlines), None) for entry in (old, new))
    return likeness >= _SOME and bool(was and now and was.masked_hash == now.masked_hash)


def _is_same_code(old: Entry, new: Entry) -> bool:
    """An edit may add or drop a frame, or move the functions to another file."""
    was, now = set(_site(old)), set(_site(new))
    functions = [
        [frame.function for frame in entry.call.stack if frame.line] for entry in (old, new)
    ]
    return was <= now or now <= was or (bool(functions[0]) and functions[0] == functions[1])


def _tools(entry: Entry, outlines: OutlineSource) -> set[int]:
    """Their names, as hashes."""
    return {section.key for section in entry.sections(range(entry.tools), outlines)}


def _lines(entry: Entry, outlines: OutlineSource) -> Iterator[Line]:
    system = (outlines.get(segment) or () for segment in entry.hashes[entry.tools : entry.head])
    return (line for outline in system for section in outline for line in section.lines)


def _site(entry: Entry) -> list[str]:
    """Without lines, which move with every edit."""
    return list(dict.fromkeys([f"{frame.file} {frame.function}" for frame in entry.call.stack]))


def _sentence(entry: Entry, outlines: OutlineSource) -> int:
    line = _opening(entry, outlines)
    return line.masked_hash or line.hash if line else 0


def _opening(entry: Entry, outlines: OutlineSource) -> Line | None:
    """The first sentence of its instructions that holds no clock, id or number."""
    best = None
    for line in islice(_lines(entry, outlines), _OPENING_LINES):
        if line.size >= _SENTENCE_BYTES and not line.values:
            return line
        best = line if best is None or line.size > best.size else best
    return best


def _number(site: list[str], *marks: int) -> int:
    return xxh32_intdigest(encode((site, marks))) or 1
