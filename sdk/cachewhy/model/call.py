"""One LLM call, reduced to hashes and counts. Every input to cachewhy becomes a `Call`."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from cachewhy.model.outline import Location

Count = Annotated[int, Meta(ge=0, lt=2**31)]
MAX_STACK = 4


class Kind(StrEnum):
    """What a segment is. One letter each, so that a prompt's kinds form a string."""

    TOOL = "T"
    SYSTEM = "S"
    # A system message inside a history that the server may go on to hold.
    DEVELOPER = "D"
    USER = "U"
    MEDIA = "M"
    TOOL_RESULT = "R"
    ASSISTANT = "A"
    THINKING = "K"
    TOOL_CALL = "C"


HEAD_KINDS = Kind.TOOL + Kind.SYSTEM + Kind.DEVELOPER
SYSTEM_KINDS = Kind.SYSTEM + Kind.DEVELOPER
REPLY_KINDS = Kind.ASSISTANT + Kind.THINKING + Kind.TOOL_CALL
# Their outlines divide their text. Those of other kinds, if there are any, only list fields.
WRITTEN_KINDS = HEAD_KINDS + Kind.USER


class Marker(Struct, frozen=True, array_like=True, gc=False):
    """A cache breakpoint behind the first `end` segments. No lifetime means the default one."""

    end: Count
    ttl_seconds: Count | None = None


class Prompt(Struct, frozen=True, gc=False):
    """A request's segments in the order the provider renders them, as three parallel columns."""

    hashes: Sequence[int] = ()
    kinds: str = ""
    sizes: Sequence[int] = ()

    @property
    def tools(self) -> int:
        """How many segments the tools take."""
        return len(self.kinds) - len(self.kinds.lstrip(Kind.TOOL))

    @property
    def head(self) -> int:
        """How many segments the tools and the system prompt take."""
        return len(self.kinds) - len(self.kinds.lstrip(HEAD_KINDS))


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """Token counts as reported. None is "not reported", which is not zero."""

    prompt_tokens: Count | None = None  # Includes reads and writes.
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    output_tokens: Count | None = None  # Includes reasoning.


class Logged(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a coding agent's session log tells in place of the request."""

    subagent: bool = False
    compacted: bool = False
    # The rest is about the call that this one continues, if the log has it.
    earlier: Usage | None = None
    idle_seconds: Count = 0
    # The lifetime that the session's latest write was granted.
    ttl_seconds: Count | None = None
    changed: tuple[Literal["model", "effort", "tools", "system prompt", "version"], ...] = ()
    # A user's message has closed a turn in which the model reasoned.
    after_reasoning: bool = False


class Caching(Struct, frozen=True, omit_defaults=True, gc=False):
    """Everything besides the prompt that decides what a request can reuse. Text is hashed."""

    markers: tuple[Marker, ...] = ()
    # The request turned off the marker that some providers place by themselves.
    explicit_only: bool = False
    ttl_seconds: Count | None = None
    settings: dict[str, int] = {}
    route: dict[str, int] = {}
    # The provider that a gateway says it chose. Two of them may or may not share a cache.
    upstream: int | None = None
    # The conversation whose history the server holds, if the request names one.
    thread: int | None = None
    # The lifetime that usage says the write was granted. Of two, the shorter.
    written_ttl_seconds: Count | None = None
    # Of the tokens written, those that usage says are kept for an hour or more.
    long_write_tokens: Count | None = None
    # Tokens that the server says its context edits or its compaction took out of the prompt.
    cleared_tokens: Count | None = None
    logged: Logged | None = None


class Unseen(StrEnum):
    """What the record of a call leaves out. The SDK sees all of it."""

    PROMPT = "prompt"
    # The prompt was cut short or redacted, so none of it is used.
    WHOLE_PROMPT = "whole_prompt"
    # Cache markers, lifetimes and settings: an empty `Caching` then proves nothing.
    CACHING = "caching"
    # `started` only keeps the call in its place.
    TIME = "time"


class Fixes(Struct, frozen=True, array_like=True, gc=False):
    """The strings that the sender lists, by what became of each in this call."""

    applied: tuple[str, ...] = ()
    # It found nothing to change.
    unmatched: tuple[str, ...] = ()
    # The provider refused it, in this call or an earlier one.
    stopped: tuple[str, ...] = ()


_NO_FIXES = Fixes()


class Call(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One request and its outcome. Times are in seconds; `started` counts from the epoch."""

    id: str = ""
    trace_id: str | None = None
    service: str = ""
    environment: str = ""
    release: str = ""
    conversation: str | None = None
    # The application's own frames that led to the call, innermost first. Where names may not
    # leave it, each has line 0 and a hash for its file.
    stack: tuple[Location, ...] = ()
    # The library that built the request, by its name in the collector's advice.
    framework: str = ""
    tags: dict[str, str] = {}
    # Hashes made under different keys cannot be compared.
    key_id: str = ""
    format: str = ""
    host: str = ""
    port: int | None = None
    model: str = ""
    response_model: str | None = None
    started: float | None = None
    first_byte_seconds: float | None = None
    duration_seconds: float | None = None
    streamed: bool = False
    # The application closed the stream before its end.
    abandoned: bool = False
    # An HTTP status or the name of an exception's class, never a message.
    error: str | None = None
    response_id: str | None = None
    previous_response_id: str | None = None
    provider_diagnosis: str | None = None
    # The service tier and the region that it was billed at, where they are not the usual ones.
    tier: str = ""
    region: str = ""
    usage: Usage = Usage()
    prompt: Prompt = Prompt()
    caching: Caching = Caching()
    fixes: Fixes = _NO_FIXES
    # Hashes of system lines that repeat what a tool exchange already said.
    echoes: tuple[int, ...] = ()
    # Who recorded the call, if the SDK did not.
    emitter: str = ""
    unseen: tuple[Unseen, ...] = ()
    # Once a process has had to drop calls: a random name for it, and how many so far.
    sender: str | None = None
    dropped_calls: Count | None = None

    @property
    def served_model(self) -> str:
        """The model that rules and prices apply to: a request may name only an alias."""
        return self.response_model or self.model
