"""Applies a list of fixes to one request."""

from collections.abc import Sequence

import msgspec

from cachewhy.fingerprint.sections import Splitter
from cachewhy.layout import markers, rendering, tools, wording
from cachewhy.layout.dialects.chat import Dialect
from cachewhy.layout.dialects.fields import held_history
from cachewhy.layout.fixes import caching
from cachewhy.layout.fixes.conversations import Conversations, Moved, Placed
from cachewhy.layout.fixes.names import name
from cachewhy.layout.fixes.strings import MOVES, SCHEMAS, TO_TAIL, Verb, WireFix
from cachewhy.layout.fixes.texts import Spellings, Texts
from cachewhy.layout.state import Source
from cachewhy.layout.values import Json

NEEDS_HISTORY = (*TO_TAIL, Verb.HOLD_TOOLS)
_ROLES = {None, "user", "assistant", "model", "system", "developer", "tool", "function"}


class Memory:
    """All that one process keeps between requests. Losing it costs a miss at most."""

    def __init__(self) -> None:
        self.splitter = Splitter()
        self.spellings = Spellings()
        self.conversations = Conversations()


class Rewriting:
    """Raises whatever a request of the wrong shape raises."""

    def __init__(self, dialect: Dialect, request: Json, memory: Memory) -> None:
        self.dialect, self._request, self._memory = dialect, request, memory
        self.prompt = dialect.read(request)
        if not _ROLES.issuperset([message.get("role") for message in self.prompt.history]):
            raise ValueError("A message has an unknown role.")
        self.texts = Texts(dialect, self.prompt, memory.splitter)
        # The fixes that changed something.
        self.applied: set[WireFix] = set()
        self._static_end: Json | None = None
        # How many blocks at the end of the request `reorder` has put there.
        self._varying_blocks = 0

    def run(
        self, fixes: Sequence[WireFix], url: str, conversation: str | None, *, stopped: bool = False
    ) -> Json | None:
        """The new request, or None if nothing changed.

        `stopped` says that a fix which changed earlier requests' text is no longer among `fixes`.
        """
        dialect, prompt, request = self.dialect, self.prompt, self._request
        if held_history(request):
            fixes = [f for f in fixes if f.verb not in (*NEEDS_HISTORY, Verb.PIN_FIRST)]
        self._fixes = fixes
        marker = (
            next(iter(self._listed(Verb.PLACE_MARKER)), None) if dialect.takes_markers() else None
        )
        unmarked = int(marker.argument or 0) if marker else 0
        dialect.marked |= marker is not None
        self._sort()
        moved = self._move()
        placed = Placed([], [])
        if self._listed(*NEEDS_HISTORY) or (stopped and dialect.binds_thinking()):
            placed = self._place(moved, url, conversation, stopped)
        dropped = rendering.drop_thinking(dialect, prompt.history, placed.unbound)
        marking = None
        if dialect.marked and (
            marker or placed.additions or self.applied.intersection(self._listed(*MOVES))
        ):
            unmarked = max(unmarked, self._varying_blocks)
            rendering.spell_as_blocks(dialect, prompt, replies=bool(unmarked))
            marking = caching.Marking(dialect, prompt, self._static_end, unmarked)
        rendering.add(dialect, prompt.history, placed.additions)
        if marking and marking.place(request, asked=bool(marker), added=bool(placed.additions)):
            self.applied.update([marker] if marker else ())
        for fix in self._listed(Verb.EXTEND_TTL):
            self._note(fix, caching.extend_ttl(dialect, prompt, request))
        for fix in self._listed(Verb.CACHE_KEY)[:1]:
            self._note(fix, caching.set_key(dialect, request, fix.argument or caching.DEFAULT_KEY))
        return dialect.write(prompt, request) if self.applied or dropped else None

    def _listed(self, *verbs: Verb) -> list[WireFix]:
        return [fix for fix in self._fixes if fix.verb in verbs]

    def _note(self, fix: WireFix, changed: object) -> None:
        if changed:
            self.applied.add(fix)

    def _sort(self) -> None:
        prompt = self.prompt
        for fix in self._listed(Verb.SORT):
            if fix.source:
                self._note(fix, self.texts.sort(name(fix.source)))
                continue
            before = msgspec.json.encode(prompt.tools)
            tools.arrange(self.dialect, prompt)
            if fix.argument == SCHEMAS:
                prompt.tools = tools.sorted_inside(prompt.tools)
            self._note(fix, msgspec.json.encode(prompt.tools) != before)

    def _move(self) -> Moved:
        """Take every source out, and put back those that have a steady place."""
        dialect, prompt, texts = self.dialect, self.prompt, self.texts
        moved = Moved()
        ending: list[str] = []
        opening: list[str] = []
        behind: list[tuple[Json, str]] = []
        movers = self._listed(*MOVES)
        # A source inside another is taken first.
        taken = {
            fix: texts.take(name(fix.argument), from_turns=fix.verb is Verb.PIN_FIRST)
            for fix in sorted(movers, key=lambda fix: not name(fix.argument).outer)
            if not (fix.verb is Verb.REORDER and name(fix.argument).in_user_message)
        }
        for fix in movers:
            source, text = name(fix.argument), taken.get(fix, "")
            self._note(fix, text)
            if fix.verb is Verb.REORDER and not text:
                turns = texts.first_turn if source.in_user_message else texts.turns
                for turn in turns if source.in_user_message or source.index is None else ():
                    if text := texts.take_from([turn], source, whole_run=True):
                        behind.append((turn, text))
                        self.applied.add(fix)
            elif text and fix.verb is Verb.ATTACH:
                moved.attached[source.text] = text
            elif text and fix.verb in TO_TAIL:
                moved.lasting[source.text] = Source(
                    "freeze" if fix.verb is Verb.FREEZE else "append", text
                )
            elif text and (fix.verb is Verb.PIN_FIRST or source.in_user_message):
                opening.append(text)
            elif text:
                ending.append(text)
        texts.finish(self._memory.spellings if self._listed(Verb.ATTACH) else None)
        if dialect.marked:
            for message in prompt.system:
                dialect.spell_as_blocks(message)
            self._static_end = markers.end_of_head(dialect, prompt)
        if ending:
            rendering.end_head(dialect, prompt, "\n\n".join(ending))
        if opening:  # The longest goes first, since a change to it would cost the most.
            text = "\n\n".join(sorted(opening, key=len, reverse=True))
            dialect.add_text(rendering.opening(dialect, prompt.history), text, first=True)
        for turn, text in behind:
            if not any(turn is message for message in prompt.history):
                raise ValueError("The source is all of its message.")
            dialect.add_text(turn, text)
            self._varying_blocks += turn is prompt.history[-1]
        return moved

    def _place(self, moved: Moved, url: str, conversation: str | None, stopped: bool) -> Placed:
        dialect, prompt = self.dialect, self.prompt
        step = self._memory.conversations.step(dialect, prompt, url, conversation)
        # A request with no tools at all wants an answer in words.
        for fix in self._listed(Verb.HOLD_TOOLS)[:1] if prompt.tools else ():
            before = msgspec.json.encode(prompt.tools)
            if withdrawn := step.hold_tools():
                note = f"{tools.UNAVAILABLE}:\n{wording.withdrawn(withdrawn)}"
                moved.lasting[tools.UNAVAILABLE] = Source("append", note)
            self._note(fix, msgspec.json.encode(prompt.tools) != before)
        placed = step.place(
            moved,
            disturbed=stopped or bool(self.applied.intersection(self._listed(Verb.HOLD_TOOLS))),
        )
        # A source that is absent now may still stand in the history.
        replayed = {addition.name for addition in placed.additions}
        for fix in self._listed(*NEEDS_HISTORY):
            self._note(fix, (name(fix.argument).text or tools.UNAVAILABLE) in replayed)
        return placed
