"""The lines to paste for a fix, in the application's language and with the replay's parameters."""

import json
import tomllib
from functools import cache
from importlib.resources import files
from string import Template
from typing import assert_never

from cachewhy_collector.diagnosis.advice import frameworks
from cachewhy_collector.diagnosis.advice.frameworks import Language, Setting, Values
from cachewhy_collector.diagnosis.advice.offer import Offer
from cachewhy_collector.diagnosis.advice.remedies import (
    Remedy,
    has_layout,
    is_typescript,
    uses_layout,
)
from cachewhy_collector.diagnosis.advice.tally import Example
from cachewhy_collector.diagnosis.causes.obstacles import IMAGES
from cachewhy_collector.diagnosis.causes.suspects import UPSTREAM
from cachewhy_collector.diagnosis.causes.wording import Clue
from cachewhy_collector.diagnosis.diff.alignment import TOOLS
from cachewhy_collector.diagnosis.diff.history import (
    CLEARED,
    MESSAGE_ORDER,
    OLDEST_TURNS,
    STORED_SOURCES,
)
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.verdict import Fix, How
from cachewhy_collector.diffs import printable

# A snippet's name in `snippets.toml`, and its values.
_Case = tuple[str, dict[str, object]]

# For each wire format: Layout's name for it, and the arguments that hold the prompt.
_LAYOUTS = {
    "anthropic-messages": ("anthropic", "system=SYSTEM, tools=tools, messages=history"),
    "bedrock-converse": (
        "bedrock",
        "modelId=MODEL, system=SYSTEM, toolConfig=tool_config, messages=history",
    ),
    "openai-chat": ("openai-chat", "tools=tools, messages=[SYSTEM, *history]"),
    "openai-responses": ("openai-responses", "instructions=SYSTEM, tools=tools, input=history"),
}
# These could raise the bill, so they have no snippet until the replay has priced them.
_DEAR = (Fix.BATCH_TRIM, Fix.PLACE_MARKER, Fix.EXTEND_TTL, Fix.HOLD_TOOLS)
_HISTORIES = {"openai-responses": "input", "gemini": "contents"}
_INSTRUCTIONS = {
    "bedrock-converse": '{"role": "user", "content": [{"text": INSTRUCTION}]}',
    "gemini": '{"role": "user", "parts": [{"text": INSTRUCTION}]}',
}
_CACHE_KEYS = ("prompt_cache_key", "session_id", "user_id", "cache_salt")
# What decides the route, where the finding names a header of the response.
_CHOSEN_BY = {"anthropic-workspace-id": "API key", "openai-organization": "API key"}
_HEADERS = {
    "x-litellm-model-id": (
        "x-litellm-session-id",
        'In the gateway\'s router_settings, set optional_pre_call_checks: ["session_affinity"].',
    ),
    "x-grok-conv-id": ("x-grok-conv-id", "The same on each of its calls."),
    Clue.REPLICAS: (
        "x-session-id",
        "Turn on session affinity in the gateway or balancer, and send what it goes by.",
    ),
}


def language(example: Example) -> Language:
    return "typescript" if is_typescript(example) else "python"


def setting(fix: Fix, example: Example, rule: Rule, offer: Offer | None) -> Setting | None:
    if not offer and fix in _DEAR:
        return None
    # The frameworks' own markers have the short lifetime, and split no block.
    if offer and fix is Fix.PLACE_MARKER and (offer.remedy.split or "marker_ttl" in offer.values):
        return None
    hours = (rule.long_ttl_seconds or 0) // 3600 or 24
    values: Values = {"format": example.format, "host": example.host, "ttl": f"{hours}h"}
    values = {**values, **offer.values} if offer else values
    return frameworks.setting(example.framework, fix, example.blame, rule, values)


def snippet(fix: Fix, example: Example, rule: Rule, offer: Offer | None) -> str | None:
    if not offer and fix in _DEAR:
        return None
    remedy, values = (offer.remedy, offer.values) if offer else (Remedy(fix), {})
    if (
        not remedy.split
        and has_layout(example)
        and (arranged := _with_layout(fix, example, rule, remedy, values))
    ):
        return f"import cachewhy\n\n{arranged}"
    if (case := _case(fix, example, rule, remedy, values)) is None:
        return None
    template = Template(_templates()[case[0]][language(example)])
    return template.substitute({"name": _quoted(example.blame.name), **values, **case[1]})


def _case(fix: Fix, example: Example, rule: Rule, remedy: Remedy, values: Values) -> _Case | None:
    source, head_only = example.blame.source, values.get("unmarked") == "history"
    unmarked, marker = remedy.unmarked, json.dumps(_marker(example, rule, values.get("marker_ttl")))
    match fix:
        case Fix.FREEZE | Fix.APPEND | Fix.ATTACH | Fix.HOLD_TOOLS | Fix.WARM_FIRST:
            return fix, {}
        case Fix.COARSEN:
            return "clock" if "clock" in example.blame.values else "age", {}
        case Fix.PIN:
            return "stored" if source in STORED_SOURCES else fix, {}
        case Fix.SORT:
            return {TOOLS: "sort_tools", MESSAGE_ORDER: "sort_examples"}.get(source, fix), {}
        case Fix.REORDER:
            return (
                ("reorder_marked", _blocks(example, marker))
                if rule.style == "marker"
                else (fix, {})
            )
        case Fix.BATCH_TRIM:
            return {OLDEST_TURNS: "window", CLEARED: "cleared"}.get(source, "prune"), {}
        case Fix.INHERIT:
            ask = _INSTRUCTIONS.get(example.format, '{"role": "user", "content": INSTRUCTION}')
            return fix, {"history": _HISTORIES.get(example.format, "messages"), "instruction": ask}
        case Fix.PLACE_MARKER if remedy.split:
            return "split", _blocks(example, marker)
        case Fix.PLACE_MARKER:
            last = f"the history's last block but {unmarked}" if unmarked else "the last block"
            where = "the end of the system prompt" + f" and {last}" * (not head_only)
            return "marker", {"where": where, "marker": marker}
        case Fix.EXTEND_TTL:
            return _lifetime(example, rule)
        case Fix.HOLD_PARAMETER:
            return None if source == IMAGES else ("held", {})
        case Fix.HOLD_ROUTE:
            return _route(example.blame.name)
        case Fix.NONE:
            return None
    assert_never(fix)


def _with_layout(
    fix: Fix, example: Example, rule: Rule, remedy: Remedy, values: Values
) -> str | None:
    blame, (api, arguments) = example.blame, _LAYOUTS[example.format]
    if api == "openai-chat" and rule.style == "marker" and not rule.implicit_marker:
        api = "openrouter"
    if fix is Fix.BATCH_TRIM and blame.source == OLDEST_TURNS:
        return (
            f"# In place of the window. It cuts {values['batch']} messages at a time.\n"
            f'messages = cachewhy.Layout("{api}").trim(history, limit={values["limit"]})'
        )
    if fix is Fix.PLACE_MARKER:
        line = "# arrange() places the markers."
    elif uses_layout(fix, example):
        pinned = "pin" if blame.how is How.MOVED or blame.values or remedy.once else "attach"
        verb = pinned if fix is Fix.PIN else fix
        line = f"layout.{verb}({_quoted(blame.name)}, text)  # And not in SYSTEM or history."
    else:
        return None
    options = ", markers=True" * rule.implicit_marker
    options += f", unmarked={remedy.unmarked}" if remedy.unmarked else ""
    if "marker_ttl" in values and rule.style == "marker" and not rule.implicit_marker:
        options += f', ttl="{values["marker_ttl"]}"'
    return (
        f'layout = cachewhy.Layout("{api}", saved{options})\n'
        f"{line}\n"
        f"request = layout.arrange({arguments})\n"
        "saved = layout.to_json()  # Store it with the history. At first it is None."
    )


def _marker(example: Example, rule: Rule, ttl: object) -> dict[str, dict[str, object]]:
    lifetime = {"ttl": ttl} if ttl else {}
    if example.format == "bedrock-converse":
        return {"cachePoint": {"type": "default", **lifetime}}
    if rule.implicit_marker:
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"cache_control": {"type": "ephemeral", **lifetime}}


def _blocks(example: Example, marker: str) -> dict[str, object]:
    if example.format == "bedrock-converse":
        steady, varying = f'{{"text": STEADY_TEXT}}, {marker}', '{"text": text}'
    else:
        kind = f'"type": "{"input_text" if example.format == "openai-responses" else "text"}"'
        steady = f'{{{kind}, "text": STEADY_TEXT, {marker[1:]}'
        varying = f'{{{kind}, "text": text}}'
    return {"steady_blocks": steady, "varying_block": varying}


def _lifetime(example: Example, rule: Rule) -> _Case:
    hours = f"{(rule.long_ttl_seconds or 0) // 3600}h"
    if rule.style == "marker" and not rule.implicit_marker:
        return "marker_lifetime", {"marker": json.dumps(_marker(example, rule, hours))}
    if hours == "0h":  # Such entries last about half an hour, and a day at most.
        return "lifetime", {"field": "prompt_cache_retention", "lifetime": '"24h"'}
    return "lifetime", {"field": "prompt_cache_options", "lifetime": json.dumps({"ttl": hours})}


def _route(name: str) -> _Case:
    if name in (*_CACHE_KEYS, Clue.NO_KEY):
        return "cache_key", {"field": _quoted(name if name in _CACHE_KEYS else _CACHE_KEYS[0])}
    if name in _HEADERS:
        return "header", {"field": _quoted(_HEADERS[name][0]), "how": _HEADERS[name][1]}
    if name == UPSTREAM:
        return "upstream", {}
    return "held", {"name": _quoted(_CHOSEN_BY.get(name, name))}


def _quoted(name: str) -> str:
    """A string in both languages, which cannot end a comment either."""
    return printable(json.dumps(name, ensure_ascii=False))


@cache
def _templates() -> dict[str, dict[str, str]]:
    return tomllib.loads((files(__package__) / "snippets.toml").read_text())
