"""Everything in two requests that keeps the second from reading what the first left."""

from collections.abc import Iterable, Iterator

from cachewhy.model.call import Call, Kind
from cachewhy_collector.diagnosis.causes import markers, wording
from cachewhy_collector.diagnosis.causes.baseline import Baseline
from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.tokens import Tokens
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Fix, Sign

# A blame, and the most that could be read if nothing else stood in the way.
Obstacle = tuple[Blame, Tokens]
IMAGES, NOT_GRANTED = "images", "lifetime that is not granted"
MISPLACED_MARKER = "cache marker"
_NOTHING = Tokens.exactly(0)


def blamed(cause: Cause, evidence: str, source: str = "", name: str = "") -> Blame:
    """Without a source it opens no finding."""
    return Blame(cause=cause, source=source, name=name or source, fix=Fix.NONE, evidence=evidence)


def misplaced_marker(evidence: str) -> Blame:
    return blamed(Cause.MARKER, evidence, MISPLACED_MARKER)


def changed_field(name: str, new: Call, old: Call, evidence: str) -> Blame:
    is_route = name == "host" or name in new.caching.route | old.caching.route
    return blamed(Cause.ROUTE if is_route else Cause.PARAMETER, evidence, name)


def differing_fields(new: Call, old: Call) -> list[str]:
    """The settings and routing fields that differ, whether or not they are known to matter."""
    was, now = (call.caching.route | call.caching.settings for call in (old, new))
    return sorted(dict(was.items() ^ now.items()))


def of(base: Baseline, talk: Iterable[Entry]) -> Iterator[Obstacle]:
    """`talk` is the latest calls of the earlier call's conversation."""
    old, new = base.old, base.new
    yield from _expired(base, talk)
    yield from _settings(old, new)
    for change in base.changes:
        # One changed byte forfeits all that follows the marker ahead of it.
        ahead = old.bytes_between(0, markers.reach(old, change.segment))
        offset = ahead if change.segment < markers.reach(old, base.end) else change.offset
        yield change, old.tokens(max(offset - 1, 0))
    if new.overlaps(old):
        blame = blamed(Cause.CONCURRENT, wording.STILL_WRITING, "parallel calls")
        yield blame, Tokens.exactly(old.read)
    if base.stored is None or not new.shows_caching:
        return
    marked = old.tokens_before(markers.reach(old, base.end)).low
    if not markers.markers(new) and markers.uses_markers(new):
        yield misplaced_marker(wording.NO_MARKER), _NOTHING
    elif not base.stored and marked >= max(old.rule.minimum_tokens, 1):
        yield blamed(Cause.MARKER, wording.IGNORED_MARKERS, "ignored markers"), _NOTHING
    else:
        yield misplaced_marker(wording.UNMARKED), Tokens.exactly(base.stored)


def _expired(base: Baseline, talk: Iterable[Entry]) -> Iterator[Obstacle]:
    old, rule, reach = base.old, base.old.rule, markers.reach(base.old, base.end)
    idle = base.new.idle_since(old)
    usual = old.call.caching.ttl_seconds or rule.ttl_seconds
    if base.changes and not old.shows_caching:  # It may have asked for the long lifetime.
        usual = rule.long_ttl_seconds or usual
    if idle is None or usual is None:
        return
    lifetimes = {m.end: m.ttl_seconds or usual for m in markers.markers(old) if m.end <= base.end}
    ttl, granted = lifetimes.get(reach, usual), old.call.caching.written_ttl_seconds
    if refused := granted and granted < ttl and reach == markers.reach(old):
        lifetimes, ttl = {}, granted
    if idle > ttl and (idle := _idle_since_renewal(base, talk, reach)) > ttl:
        alive = max((end for end, seconds in lifetimes.items() if idle <= seconds), default=0)
        source = NOT_GRANTED if refused else "idle gaps"
        blame = blamed(Cause.EXPIRED, wording.expired(ttl, idle), source)
        if not refused and idle <= (rule.long_ttl_seconds or 0):
            blame.sign = Sign.SHORT_GAP
        yield blame, old.tokens_before(alive)


def _idle_since_renewal(base: Baseline, talk: Iterable[Entry], reach: int) -> float:
    old, rule = base.old, base.old.rule
    # Forks and keep-warm calls renew an entry by reading it. At a marker, only by reading just it.
    least = (base.stored or base.reusable.low) - (rule.block_tokens or 1) - rule.slack_tokens
    readers = [e for e in talk if least <= e.read <= (base.stored or e.read)]
    renewals = [e for e in readers if e.shared_prefix(old) >= (reach or base.end)]
    return base.new.idle_since(max([old, *renewals], key=lambda entry: entry.at)) or 0


def _settings(earlier: Entry, entry: Entry) -> Iterator[Obstacle]:
    old, new = earlier.call, entry.call
    names, served = differing_fields(new, old), {old.response_model, new.response_model}
    if old.model != new.model or (len(served) > 1 and None not in served):
        names = ["model"]  # Its own host and settings come with it.
    elif (old.host, old.port) != (new.host, new.port):
        names = ["host"]
    elif Kind.MEDIA in entry.kinds and Kind.MEDIA not in earlier.kinds:
        names.append(IMAGES)
    starts = {"all": 0, "system": earlier.tools, "history": earlier.head}
    for name in names:
        if (level := entry.rule.spoils(name)) and level != "none":
            evidence = f"The request's {name} changed, and it is part of the cache key."
            yield changed_field(name, new, old, evidence), earlier.tokens_before(starts[level])
