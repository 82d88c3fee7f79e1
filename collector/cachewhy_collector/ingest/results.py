"""Gives a background call the counts that came later, perhaps to another process."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cachewhy.formats import openai_responses, openai_result
from cachewhy.model.call import Call, Unseen


def is_result(call: Call) -> bool:
    return call.format == openai_result.NAME


def is_open(call: Call) -> bool:
    """Whether a result may yet come for it."""
    return _may_be_background(call) and call.usage.prompt_tokens is None


def completed(calls: Sequence[Call], results: Iterable[Call]) -> dict[int, Call]:
    """Those of `calls` that get their counts from `results`, with them and by their position."""
    places: defaultdict[str | None, list[tuple[float, int]]] = defaultdict(list)
    for position, call in enumerate(calls):
        if _may_be_background(call):
            places[call.response_id].append((call.started or 0, position))
    found = {}
    for result in results:
        if own := places.get(result.response_id):
            # Stubs reuse ids, so the last call before it. Only a wrong clock puts them all after.
            before = (place for place in own if place[0] <= (result.started or 0))
            _, position = max(before, default=min(own))
            if is_open(calls[position]):
                found[position] = _with_counts(calls[position], result)
    return found


def _with_counts(call: Call, result: Call) -> Call:
    return replace(
        call,
        usage=result.usage,
        response_model=result.response_model or call.response_model,
        provider_diagnosis=result.provider_diagnosis,
        # The server went on, whatever became of the stream.
        abandoned=False,
        error=None,
        caching=replace(
            call.caching,
            written_ttl_seconds=result.caching.written_ttl_seconds,
            long_write_tokens=result.caching.long_write_tokens,
        ),
    )


def _may_be_background(call: Call) -> bool:
    has_id = call.format == openai_responses.NAME and call.response_id is not None
    return has_id and Unseen.CACHING not in call.unseen
