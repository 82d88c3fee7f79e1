"""Class B: state whose changes must reach the model soon."""

from cachewhy_collector.diagnosis.entry import Entry
from cachewhy_collector.diagnosis.fixes.common.classes import WRAPPER_BYTES, OfClass
from cachewhy_collector.diagnosis.fixes.common.recipe import Words
from cachewhy_collector.diagnosis.fixes.common.snippets import Snippet
from cachewhy_collector.diagnosis.replay.remedy import Remedy
from cachewhy_collector.diagnosis.verdict import Blame, Sign

# The unchanged lines around a diff.
_CONTEXT_BYTES = 200


class Append(OfClass):
    fix_class = "B"
    label = "Append changes"
    words = Words(
        "Keep a snapshot, and append each change at the tail",
        "Updates add tokens until the next compaction, and must be replayed where they were sent.",
    )
    evidence = "were not seen in a tool result, so the model must be told of them"
    code = Snippet(
        python=r"""
# `text` is this section, taken out of the system prompt. `message` is the newest user
# message or tool result, which now carries each change. Store it as it is sent.
# Keep `sent` with the history. It is {} at first, and again after a compaction.
if text != sent.get($name):
    message = "\n".join([$name, text, "", message])
    sent[$name] = text
""",
        typescript=r"""
// `text` is this section, taken out of the system prompt. `message` is the newest user
// message or tool result, which now carries each change. Store it as it is sent.
// Keep `sent` with the history. It is {} at first, and again after a compaction.
if (text !== sent[$name]) {
  message = [$name, text, "", message].join("\n");
  sent[$name] = text;
}
""",
    )

    def fits(self, blame: Blame, entry: Entry) -> bool:
        return blame.sign is Sign.STATE

    def growth(self, blame: Blame, remedy: Remedy) -> int:
        """A fix string sends the whole text again, and `Layout` a diff if that is shorter."""
        if remedy.moves:
            update = blame.added_bytes if remedy.narrow or not blame.address else blame.address.size
        else:
            diff = blame.added_bytes + blame.removed_bytes + _CONTEXT_BYTES
            update = diff if 2 * diff < blame.size else blame.size
        return super().growth(blame, remedy) + update + WRAPPER_BYTES
