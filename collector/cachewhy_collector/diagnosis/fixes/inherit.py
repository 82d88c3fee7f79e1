"""For a side call, such as a summary, that sends a conversation under another head."""

from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe, Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Setup, Snippet
from cachewhy_collector.diagnosis.replay.behaviour import Effect
from cachewhy_collector.diagnosis.replay.sample import Sampled
from cachewhy_collector.diagnosis.tally import Example
from cachewhy_collector.diagnosis.verdict import Blame, Sign

_HISTORIES = {"openai-responses": "input", "gemini": "contents"}
_INSTRUCTIONS = {
    "bedrock-converse": '{"role": "user", "content": [{"text": INSTRUCTION}]}',
    "gemini": '{"role": "user", "parts": [{"text": INSTRUCTION}]}',
}


class Inherit(Recipe):
    # Only the user knows whether it is a hand-off.
    needs_confirming = True
    label = "Inherit the prefix"
    words = Words(
        "Send the conversation's own request, plus one instruction",
        "The side call runs under the conversation's instructions, and may call its tools. "
        "If this is a hand-off to another agent, one miss is the price of it.",
    )
    evidence = "sent a conversation's history under another head"
    code = Snippet(
        python="""
# The same model, tools, system prompt and settings as the conversation's last request.
side_request = {**request, "$history": [*request["$history"], reply, $instruction]}
""",
        typescript="""
// The same model, tools, system prompt and settings as the conversation's last request.
const sideRequest = { ...request, $history: [...request.$history, reply, $instruction] };
""",
    )
    effect = Effect.WHOLE_PROMPT
    is_occasional = True
    merges_agents = True

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.SIDE_CALL

    def snippet(self, setup: Setup) -> str | None:
        format = setup.example.format
        ask = _INSTRUCTIONS.get(format, '{"role": "user", "content": INSTRUCTION}')
        return setup.fill(self.code, history=_HISTORIES.get(format, "messages"), instruction=ask)

    def could_show(self, example: Example, call: Sampled, sent_bytes: int) -> bool:
        """It must come from the function that made the side call."""
        site, frames = example.site, call.call.stack[:1]
        return not site or any((f.file, f.function) == (site.file, site.function) for f in frames)
