"""What a provider would refuse and a mock accepts. Fixes for a cache often cause just these."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from cachewhy.layout import markers, tools
from cachewhy.layout.formats import Anthropic, Bedrock, Format, Gemini, Prompt, is_system, setting
from cachewhy.layout.values import Json, digest, plain

# A rule's name, and what is wrong, worded to follow "Request 3".
Problem = tuple[str, str]


def problems(format: Format, request: Json) -> Iterator[Problem]:
    """Those that one request shows by itself."""
    prompt = format.read(plain(request))
    yield from _of_markers(format, prompt, request)
    yield from _of_results(format, prompt.history)
    yield from _of_roles(format, request[format.history_key])
    if isinstance(format, Anthropic):
        yield from _of_blocks(format, prompt)


def _of_markers(format: Format, prompt: Prompt, request: Json) -> Iterator[Problem]:
    key, model = format.marker_key, format.model
    marked = [place for place in markers.places(format, prompt) if place.get(key)]
    automatic = format.automatic_marker(request) if format.takes_markers() else None
    if (count := len(marked) + (automatic is not None)) > markers.LIMIT:
        included = ", the provider's implicit one included" if automatic == {} else ""
        yield "markers", f"has {count} cache markers{included}, and the limit is {markers.LIMIT}"
    lifetimes = [marker.get("ttl") for marker in [*(p[key] for p in marked), automatic] if marker]
    if any(later == "1h" != earlier for earlier, later in pairwise(lifetimes)):
        yield "lifetimes", "has a one-hour cache marker behind a shorter one"
    if model.nova and any(lifetimes):
        yield "lifetimes", f"has a cache marker with a ttl, which {model.name} refuses"
    # Without its name, Bedrock's two rules cannot be told apart.
    if isinstance(format, Bedrock) and not (model.nova or model.claude):
        return
    for place in marked:
        if not format.can_mark(place):
            kind = "empty text" if "text" in place else place.get("type") or next(iter(place))
            yield "marked block", f"has a cache marker behind {kind}, which {model.name} refuses"


def _of_results(format: Format, history: list[Json]) -> Iterator[Problem]:
    late = "results", "has text between a tool call and its result, which must come first"
    for earlier, message in pairwise(history):
        if isinstance(format, Anthropic):
            results = list(map(format.is_result, format.blocks(message)))
            after_text = any(results) and (is_system(earlier) or format.opens_turn(earlier))
            pending = format.awaits_results(earlier) and format.is_input(message)
            if after_text or results != sorted(results, reverse=True):
                yield late
            elif pending and not (results and all(results)):
                yield "pending", "has more than tool results while a server's tool is pending"
        elif isinstance(format, Gemini):
            if format.content_key(message) is None and any("text" in p for p in message["parts"]):
                yield "results", "has text in a turn of function responses"
        elif message.get("role") == "tool" and earlier.get("role") not in ("assistant", "tool"):
            yield late


def _of_roles(format: Format, messages: list[Json]) -> Iterator[Problem]:
    if not (isinstance(format, Bedrock) or format.model.alternates):
        return
    needs = f"but {format.model.name} needs user and assistant to alternate"
    roles = [(at, m.get("role")) for at, m in enumerate(messages) if not is_system(m)]
    for (_, earlier), (at, role) in pairwise([(0, None), *roles]):
        if role == "assistant" and earlier is None:
            yield "roles", f"opens with an assistant message, messages[{at}], {needs}"
        elif role == earlier and role in ("user", "assistant"):
            yield "roles", f"has a second {role} message in a row, messages[{at}], {needs}"


def _of_blocks(format: Format, prompt: Prompt) -> Iterator[Problem]:
    if any(not message["content"] for message in prompt.history[:-1] if not is_system(message)):
        yield "empty", "has an empty message"
    blocks = [block for message in prompt.history for block in format.blocks(message)]
    signed = [b for b in blocks if b.get("type") == "compaction" and b.get("signature")]
    if signed and not (format.compacts(prompt.history[0]) and signed == blocks[:1]):
        yield "compaction", "has a signed compaction block that is not the first block"


class Thinking:
    """Checks that each thinking block comes back behind the prompt that it was made for."""

    def __init__(self) -> None:
        # By the digest of each prompt that a reply followed: the last thinking in that prompt.
        self._answered: dict[str, set[str | None]] = {}
        self._seen: list[bytes] = []

    def problems(self, format: Format, request: Json, response: bytes = b"") -> list[Problem]:
        """Give it every request in order. A block that comes out of nowhere is trusted."""
        prompt, found = format.read(plain(request)), []
        binding = (setting(request, "thinking") or {}).get("block_binding") or {}
        checked = format.model.claude and format.binds_thinking()
        checked &= binding.get("prefix_mismatch_behavior") != "drop_block"
        prefix, last = digest([tools.loaded(prompt), prompt.system]), None
        for at, message in enumerate(prompt.history):
            checked &= not format.compacts(message)  # The server then vouches for what follows.
            if signatures := list(filter(None, map(_signature, format.thinking(message)))):
                made = self._answered.get(prefix, ())
                if not any(signatures[0].encode() in seen for seen in self._seen):
                    self._answered.setdefault(prefix, set()).add(last)
                    self._seen += map(str.encode, signatures)
                elif checked and (not made or (last and last not in made)):
                    problem = f"has thinking in message {at + 1} that was made for another prompt"
                    found.append(("thinking", f"{problem}, which {format.model.name} refuses"))
                last = signatures[-1]
                format.drop_thinking(message)
            prefix = digest([prefix, message])
        self._answered.setdefault(prefix, set()).add(last)
        self._seen.append(response)
        return found


def _signature(block: Any) -> str | None:
    if isinstance(block, dict):
        inner = map(_signature, block.values())
        return block.get("signature") or block.get("data") or next(filter(None, inner), None)
    return None
