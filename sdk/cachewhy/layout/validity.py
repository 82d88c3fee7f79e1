"""What a provider would refuse and a mock accepts. Fixes for a cache often cause just these."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from cachewhy.layout import markers, tools
from cachewhy.layout.dialects.anthropic import Anthropic
from cachewhy.layout.dialects.bedrock import Bedrock
from cachewhy.layout.dialects.chat import Dialect, PromptParts
from cachewhy.layout.dialects.fields import is_system, setting
from cachewhy.layout.dialects.gemini import Gemini
from cachewhy.layout.values import Json, digest, plain

# A rule's name, and what is wrong, worded to follow "Request 3".
Problem = tuple[str, str]


def problems(dialect: Dialect, request: Json) -> Iterator[Problem]:
    """Those that one request shows by itself."""
    prompt = dialect.read(plain(request))
    yield from _of_markers(dialect, prompt, request)
    yield from _of_results(dialect, prompt.history)
    yield from _of_roles(dialect, request[dialect.history_key])
    if isinstance(dialect, Anthropic):
        yield from _of_blocks(dialect, prompt)


def _of_markers(dialect: Dialect, prompt: PromptParts, request: Json) -> Iterator[Problem]:
    key, model = dialect.marker_key, dialect.model
    marked = [place for place in markers.places(dialect, prompt) if place.get(key)]
    automatic = dialect.automatic_marker(request) if dialect.takes_markers() else None
    if (count := len(marked) + (automatic is not None)) > markers.LIMIT:
        included = ", the provider's implicit one included" if automatic == {} else ""
        yield "markers", f"has {count} cache markers{included}, and the limit is {markers.LIMIT}"
    lifetimes = [marker.get("ttl") for marker in [*(p[key] for p in marked), automatic] if marker]
    if any(later == "1h" != earlier for earlier, later in pairwise(lifetimes)):
        yield "lifetimes", "has a one-hour cache marker behind a shorter one"
    if model.nova and any(lifetimes):
        yield "lifetimes", f"has a cache marker with a ttl, which {model.name} refuses"
    # Without its name, Bedrock's two rules cannot be told apart.
    if isinstance(dialect, Bedrock) and not (model.nova or model.claude):
        return
    for place in marked:
        if not dialect.can_mark(place):
            kind = "empty text" if "text" in place else place.get("type") or next(iter(place))
            yield "marked block", f"has a cache marker behind {kind}, which {model.name} refuses"


def _of_results(dialect: Dialect, history: list[Json]) -> Iterator[Problem]:
    late = "results", "has text between a tool call and its result, which must come first"
    for earlier, message in pairwise(history):
        if isinstance(dialect, Anthropic):
            results = list(map(dialect.is_result, dialect.blocks(message)))
            after_text = any(results) and (is_system(earlier) or dialect.opens_turn(earlier))
            pending = dialect.awaits_results(earlier) and dialect.is_input(message)
            if after_text or results != sorted(results, reverse=True):
                yield late
            elif pending and not (results and all(results)):
                yield "pending", "has more than tool results while a server's tool is pending"
        elif isinstance(dialect, Gemini):
            if dialect.content_key(message) is None and any("text" in p for p in message["parts"]):
                yield "results", "has text in a turn of function responses"
        elif message.get("role") == "tool" and earlier.get("role") not in ("assistant", "tool"):
            yield late


def _of_roles(dialect: Dialect, messages: list[Json]) -> Iterator[Problem]:
    if not (isinstance(dialect, Bedrock) or dialect.model.alternates):
        return
    needs = f"but {dialect.model.name} needs user and assistant to alternate"
    roles = [(at, m.get("role")) for at, m in enumerate(messages) if not is_system(m)]
    for (_, earlier), (at, role) in pairwise([(0, None), *roles]):
        if role == "assistant" and earlier is None:
            yield "roles", f"opens with an assistant message, messages[{at}], {needs}"
        elif role == earlier and role in ("user", "assistant"):
            yield "roles", f"has a second {role} message in a row, messages[{at}], {needs}"


def _of_blocks(dialect: Dialect, prompt: PromptParts) -> Iterator[Problem]:
    if any(not message["content"] for message in prompt.history[:-1] if not is_system(message)):
        yield "empty", "has an empty message"
    blocks = [block for message in prompt.history for block in dialect.blocks(message)]
    signed = [b for b in blocks if b.get("type") == "compaction" and b.get("signature")]
    if signed and not (dialect.compacts(prompt.history[0]) and signed == blocks[:1]):
        yield "compaction", "has a signed compaction block that is not the first block"


class Thinking:
    """Checks that each thinking block comes back behind the prompt that it was made for."""

    def __init__(self) -> None:
        # By the digest of each prompt that a reply followed: the last thinking in that prompt.
        self._answered: dict[str, set[str | None]] = {}
        self._seen: list[bytes] = []

    def problems(self, dialect: Dialect, request: Json, response: bytes = b"") -> list[Problem]:
        """Give it every request in order. A block that comes out of nowhere is trusted."""
        prompt, found = dialect.read(plain(request)), []
        binding = (setting(request, "thinking") or {}).get("block_binding") or {}
        checked = dialect.model.claude and dialect.binds_thinking()
        checked &= binding.get("prefix_mismatch_behavior") != "drop_block"
        prefix, last = digest([tools.loaded(prompt), prompt.system]), None
        for at, message in enumerate(prompt.history):
            checked &= not dialect.compacts(message)  # The server then vouches for what follows.
            if signatures := list(filter(None, map(_signature, dialect.thinking(message)))):
                made = self._answered.get(prefix, ())
                if not any(signatures[0].encode() in seen for seen in self._seen):
                    self._answered.setdefault(prefix, set()).add(last)
                    self._seen += map(str.encode, signatures)
                elif checked and (not made or (last and last not in made)):
                    problem = f"has thinking in message {at + 1} that was made for another prompt"
                    found.append(("thinking", f"{problem}, which {dialect.model.name} refuses"))
                last = signatures[-1]
                dialect.drop_thinking(message)
            prefix = digest([prefix, message])
        self._answered.setdefault(prefix, set()).add(last)
        self._seen.append(response)
        return found


def _signature(block: Any) -> str | None:
    if isinstance(block, dict):
        inner = map(_signature, block.values())
        return block.get("signature") or block.get("data") or next(filter(None, inner), None)
    return None
