"""What no real call exceeds. One that did would spoil a chart, a price or a baseline."""

from operator import attrgetter

from cachewhy.layout.fixes.strings import MAX_CHARACTERS, MAX_FIXES
from cachewhy.model.call import Call
from cachewhy.model.outline import Outlines

# The largest context windows hold ten million.
MAX_TOKENS = 20_000_000
MAX_SEGMENTS = 50_000
MAX_OUTLINED_LINES = 200_000
MAX_DURATION_HOURS = 24
MAX_AHEAD_HOURS = 1
# PostgreSQL indexes keys of up to 2,704 bytes: four names, or a name and an id.
MAX_NAME_BYTES = 500
MAX_ID_BYTES = 2000
# The start of 2020. A sender that confuses its units lands in 1970.
_EARLIEST = 1_577_836_800
_NAMES = ("service", "environment", "release", "model", "response_model", "host", "format")
_LABELS = ("framework", "tier", "region")
_IDS = ("conversation", "response_id", "previous_response_id", "key_id", "sender", "emitter")
_CODES = ("error", "provider_diagnosis")
_MAX_BYTES = dict.fromkeys(_NAMES + _LABELS, MAX_NAME_BYTES)
_MAX_BYTES |= dict.fromkeys(_IDS + _CODES, MAX_ID_BYTES)
_strings = attrgetter(*_MAX_BYTES)


def breach(call: Call, outlines: Outlines, now: float) -> str | None:
    """The reason to reject the call, if there is one."""
    sizes = _of_times(call, now) or _of_sizes(call, outlines)
    return sizes or _of_strings(call) or _of_stack(call) or _of_fixes(call)


def _of_times(call: Call, now: float) -> str | None:
    if (call.started or 0) < _EARLIEST:
        return "it started before 2020"
    if (call.started or 0) > now + MAX_AHEAD_HOURS * 3600:
        return "it started in the future: check the sender's clock"
    if max(call.duration_seconds or 0, call.first_byte_seconds or 0) > MAX_DURATION_HOURS * 3600:
        return f"it took over {MAX_DURATION_HOURS} hours"
    return None


def _of_sizes(call: Call, outlines: Outlines) -> str | None:
    usage = call.usage
    counts = usage.prompt_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    if max(count or 0 for count in (*counts, usage.output_tokens)) > MAX_TOKENS:
        return f"it counts over {MAX_TOKENS:,} tokens"
    if max(len(call.prompt.kinds), len(call.caching.markers), len(call.echoes)) > MAX_SEGMENTS:
        return f"it has over {MAX_SEGMENTS:,} segments, markers or echoes"
    if sum(len(section.lines) for section in outlines.sections.values()) > MAX_OUTLINED_LINES:
        return f"its outlines have over {MAX_OUTLINED_LINES:,} lines"
    return None


def _of_strings(call: Call) -> str | None:
    together = "".join(filter(None, _strings(call)))
    if len(together.encode()) <= MAX_NAME_BYTES and "\0" not in together:
        return None
    for field, max_bytes in _MAX_BYTES.items():
        if value := getattr(call, field):
            if len(value.encode()) > max_bytes:
                return f"its {field} is over {max_bytes:,} bytes long"
            if "\0" in value:
                return f"its {field} holds a NUL character"
    return None


def _of_stack(call: Call) -> str | None:
    for frame in call.stack:
        names = frame.file + frame.function + frame.library
        if len(names.encode()) > MAX_ID_BYTES or "\0" in names or not 0 <= frame.line < 2**31:
            return "a frame of its stack is impossible"
    return None


def _of_fixes(call: Call) -> str | None:
    strings = call.fixes.applied + call.fixes.unmatched + call.fixes.stopped
    if strings and (len(strings) > MAX_FIXES or max(map(len, strings)) > MAX_CHARACTERS):
        return "it lists more fixes, or longer ones, than the SDK takes"
    return None
