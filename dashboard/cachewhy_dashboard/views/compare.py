"""Where the calls that lost tokens come from, beside where the others do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import astuple

from cachewhy_collector.diagnosis.sums import Sums
from cachewhy_collector.store.sums import series
from cachewhy_dashboard.views.selection import FILTERS, Frame, Selected, Selection
from cachewhy_dashboard.views.totals import Totals

_MOST_VALUES = 8


class Value(Struct, kw_only=True):
    # Empty for the calls that have none.
    name: str
    # The filters that select its calls. A tag has none.
    filters: dict[str, str]
    misses: int
    others: int
    # Its share of all misses, and of all other calls.
    miss_share: float
    other_share: float
    totals: Totals

    @property
    def difference(self) -> float:
        return self.miss_share - self.other_share


class Field(Struct, kw_only=True):
    name: str
    is_tag: bool
    # Those whose shares differ the most, with the one that leans most to the misses first.
    values: list[Value]
    more_values: int


class Compared(Struct, kw_only=True):
    """A miss is a call that lost tokens. Traffic without counts, or not judged, is left out."""

    frame: Frame
    misses: int
    others: int
    # Those that have several values, the one that leans most to the misses first.
    fields: list[Field]


def compare(selection: Selected) -> Compared:
    """Misses beside the other calls, by service, agent, environment, model, release and tag"""
    origins = _counted(selection)
    total = Sums.of(origins.values())
    fields = [*_origins(selection, origins, total), *_tags(selection, total)]
    return Compared(
        frame=selection.frame,
        misses=total.missed_calls,
        others=_others(total),
        fields=sorted(
            (
                field
                for field in fields
                if field.values[1:] and total.missed_calls and _others(total)
            ),
            key=lambda field: -field.values[0].difference,
        ),
    )


def _counted(selection: Selection, *further: str) -> dict[tuple[str, ...], Sums]:
    """By origin. One that reports no counts would seem never to miss."""
    found = series.by(selection.connection, selection.scope, *FILTERS, *further)
    return {key: sums for key, sums in found.items() if sums.prompt_tokens}


def _origins(
    selection: Selection, origins: Mapping[tuple[str, ...], Sums], total: Sums
) -> Iterator[Field]:
    several = len({service for service, *_ in origins}) > 1
    agents = {agent: name for (_, agent), name in selection.agent_names.items()}
    for name in FILTERS:
        # The names of agents and releases mean something only within their service.
        own = ("service", name) if several and name in ("agent", "release") else (name,)
        groups = defaultdict[tuple[str, ...], list[Sums]](list)
        for origin, sums in origins.items():
            groups[tuple(origin[FILTERS.index(each)] for each in own)].append(sums)
        values = []
        for key, group in groups.items():
            label = agents.get(key[-1], "") if name == "agent" else key[-1]
            label = f"{key[0]}: {label or 'not set'}" if key[1:] else label
            values.append(_value(label, dict(zip(own, key, strict=True)), Sums.of(group), total))
        # One for each service says no more than the services do.
        if len(own) == 1 or len(groups) > len({key[0] for key in groups}):
            yield _field(name, values, is_tag=False)


def _tags(selection: Selection, total: Sums) -> Iterator[Field]:
    tags = defaultdict[str, dict[str, Sums]](dict)
    for (*_, tag, value), sums in _counted(selection, "tag", "value").items():
        tags[tag][value] = Sums.of([sums, tags[tag].get(value, Sums())])
    for tag, own in tags.items():
        tagged = Sums.of(own.values())
        if tagged.calls < total.calls:
            rest = Sums(*(a - b for a, b in zip(astuple(total), astuple(tagged), strict=True)))
            own[""] = Sums.of([rest, own.get("", Sums())])
        yield _field(
            tag, [_value(name, {}, sums, total) for name, sums in own.items()], is_tag=True
        )


def _field(name: str, values: list[Value], *, is_tag: bool) -> Field:
    kept = sorted(values, key=lambda value: (-abs(value.difference), value.name))[:_MOST_VALUES]
    kept.sort(key=lambda value: -value.difference)
    return Field(name=name, is_tag=is_tag, values=kept, more_values=len(values) - len(kept))


def _value(name: str, filters: dict[str, str], sums: Sums, total: Sums) -> Value:
    return Value(
        name=name,
        filters=filters,
        misses=sums.missed_calls,
        others=_others(sums),
        miss_share=sums.missed_calls / (total.missed_calls or 1),
        other_share=_others(sums) / (_others(total) or 1),
        totals=Totals.of(sums),
    )


def _others(sums: Sums) -> int:
    return sums.calls - sums.missed_calls - sums.unknown_calls
