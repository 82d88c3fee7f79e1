"""Makes a segment's outline, and decides which of its strings may leave the application."""

from itertools import chain

from cachewhy.fingerprint import fields, sources, stretches, values
from cachewhy.fingerprint.hashing import Hasher
from cachewhy.fingerprint.sections import Passage, Splitter
from cachewhy.fingerprint.skeletons import Skeleton, Skeletons
from cachewhy.fingerprint.titles import Title, key_of
from cachewhy.formats.anthropic import BILLING_HEADER
from cachewhy.formats.wire import Block, Piece
from cachewhy.host.memo import Memo
from cachewhy.host.pace import breathe
from cachewhy.model.call import WRITTEN_KINDS, Kind
from cachewhy.model.outline import Capture, Field, Line, Location, Outline, Section
from cachewhy.source_index import CodeIndex

MAX_SECTIONS = 256
# Of a section in the head. A user's text is compared line by line, and has a bound of its own.
MAX_LINES = 512
_MAX_NAME_CHARACTERS = 60
# Of one line. A whole prompt may be one, and its change anywhere in it.
_MAX_TEXT_CHARACTERS = 200_000
_MAX_FIELD_CHARACTERS = 2000
_OPENING_CHARACTERS = 32
_REMEMBERED_LINES, _REMEMBERED_TITLES = 8000, 1000
_REMEMBERED_CHARACTERS = 2_000_000
# A remembered line counts once more for each such stretch of its text.
_LINE_CHARACTERS = 1000
_NO_VALUES: dict[str, int] = {}
_Rough = dict[str, list[Line]]


class Outliner:
    def __init__(self, hasher: Hasher, capture: Capture, code: CodeIndex | None) -> None:
        self._hasher = hasher
        self._capture = capture
        self._code = None if capture is Capture.HASHES else code
        self._shown_characters = _MAX_TEXT_CHARACTERS if capture is Capture.TEXT else 0
        self._splitter, self._skeletons = Splitter(), Skeletons(hasher, self._shown_characters)
        self._seen_lines: Memo[tuple[int, tuple[Location, ...]], Line] = Memo(_REMEMBERED_LINES)
        self._titles: Memo[tuple[Title, ...], tuple[int, str | None]] = Memo(_REMEMBERED_TITLES)
        self._sections: Memo[tuple[object, ...], Section] = Memo(_REMEMBERED_CHARACTERS)

    def outline(self, block: Block, *, frugal: bool = False) -> tuple[Outline, list[str]]:
        """The block's outline, and the pieces of text that its sections stand for.

        A `frugal` outline of a user's text is rough where much of it is new to this outliner.
        """
        breathe()
        pieces = [Piece(Field.NAME, block.speaker)] if block.speaker else []
        if block.kind in WRITTEN_KINDS:
            outline, texts = self._of_text(block, frugal)
            return (*self._of_fields(block, pieces), *outline), texts
        pieces += block.pieces or [Piece(Field.CONTENT, block.text, block.size)]
        return self._of_fields(block, pieces), []

    def _of_fields(self, block: Block, pieces: list[Piece]) -> Outline:
        if not pieces:
            return ()
        shown = (
            _MAX_FIELD_CHARACTERS if self._shown_characters and block.kind is Kind.TOOL_CALL else 0
        )
        return (fields.section(self._hasher, pieces, block.name or None, shown),)

    def _of_text(self, block: Block, frugal: bool) -> tuple[Outline, list[str]]:
        if block.kind is Kind.TOOL:
            text = "\n".join(filter(str.strip, block.text.split("\n")))
            return (self._section(Passage((), None, [text]), block, {}),), []
        if block.kind is Kind.USER:
            skeleton = self._skeletons.of(block.text, frugal=frugal)
        else:
            skeleton = Skeleton(block.text, sources.declared_lines(block.text))
        passages = self._splitter.split(skeleton.text, skeleton.declared)
        if len(passages) > MAX_SECTIONS:
            passages[MAX_SECTIONS - 1 :] = [
                Passage((), None, _pieces(passages[MAX_SECTIONS - 1 :]))
            ]
        return tuple([self._section(p, block, skeleton.rough) for p in passages]), _pieces(passages)

    def _section(self, passage: Passage, block: Block, rough: _Rough) -> Section:
        seen_as = block.name, passage.titles, passage.declaration, passage.opening, *passage.pieces
        if known := self._sections.get(seen_as):
            return known
        text, titles = "\n".join(passage.pieces), [title.line for title in passage.titles]
        identity = f"{block.name}{titles}{passage.declaration}{passage.opening}\n{text}"
        key, name = self._identify(passage, block)
        parent_key, parent_name = self._title(passage.titles[:-1])
        texts = text.split("\n")
        is_rough = not rough.keys().isdisjoint(texts)
        if len(texts) > MAX_LINES and block.kind is not Kind.USER:
            texts[MAX_LINES - 1 :] = ["\n".join(texts[MAX_LINES - 1 :])]
        lines = self._mixed_lines(texts, rough) if is_rough else self._lines(texts)
        section = Section(
            hash=self._hasher.long(identity),
            size=sum([line.size for line in lines]) + 1,
            key=key,
            opener="tool" if block.kind is Kind.TOOL else passage.opener,
            lines=lines,
            unordered_hash=self._hasher.short(values.unordered(text))
            if block.kind is Kind.TOOL
            else 0,
            parent_key=parent_key,
            name=name[:_MAX_NAME_CHARACTERS] if name else None,
            parent_name=None if passage.declaration else parent_name,
            fix_class=passage.declaration.fix_class if passage.declaration else None,
            rough=is_rough,
        )
        if is_rough:  # It will not come again.
            return section
        return self._sections.put(seen_as, section, len(text) + 200 * (len(section.lines) + 2))

    def _identify(self, passage: Passage, block: Block) -> tuple[int, str | None]:
        if given := passage.declaration.name if passage.declaration else block.name:
            shown = None if self._capture is Capture.HASHES else given
            return self._hasher.long(f"named {given}"), shown
        key, name = self._title(passage.titles)
        if key is None:
            opening, _ = values.mask(passage.opening)
            key = self._hasher.long(f"opening {opening.decode()[:_OPENING_CHARACTERS]}")
        return key, name

    def _title(self, titles: tuple[Title, ...]) -> tuple[int | None, str | None]:
        if not titles:
            return None, None
        return self._titles.get(titles) or self._titles.put(titles, self._new_title(titles))

    def _new_title(self, titles: tuple[Title, ...]) -> tuple[int, str | None]:
        names = [self._name(title.line, title.text) for title in titles]
        # A name from a template stays the same whatever fills its holes, so it is the better key.
        path = "\n".join(name or title.text for name, title in zip(names, titles, strict=True))
        name = names[-1] and names[-1][:_MAX_NAME_CHARACTERS]
        return self._hasher.long(b"titled " + values.mask(path)[0]), name

    def _name(self, line: str, title: str) -> str | None:
        if title == BILLING_HEADER and self._capture is not Capture.HASHES:
            return title  # A protocol's word, and not the application's or a user's.
        in_code = self._code.name(line, title) if self._code else None
        return in_code or (title if self._capture is Capture.TEXT else None)

    def _mixed_lines(self, texts: list[str], rough: _Rough) -> tuple[Line, ...]:
        fine = iter(self._lines([text for text in texts if text not in rough]))
        return tuple(chain.from_iterable([rough.get(text) or [next(fine)] for text in texts]))

    def _lines(self, lines: list[str]) -> tuple[Line, ...]:
        places = self._code.locate(lines) if self._code else [()] * len(lines)
        return tuple(map(self._known_line, lines, places))

    def _known_line(self, line: str, locations: tuple[Location, ...]) -> Line:
        """Most lines of a section that changed are as they were."""
        seen_as = hash(line), locations
        if known := self._seen_lines.get(seen_as):
            return known
        breathe()
        key = key_of(line)
        made = self._line(line, locations, self._name(line.strip(), key) if key else None)
        return self._seen_lines.put(seen_as, made, 1 + len(made.text or "") // _LINE_CHARACTERS)

    def _line(self, line: str, locations: tuple[Location, ...], name: str | None) -> Line:
        short, data, (masked, found) = self._hasher.short, line.encode(), values.mask(line)
        return Line(
            hash=short(data),
            size=len(data) + 1,
            masked_hash=short(masked),
            unordered_hash=short(values.unordered(line)),
            values={kind: short(value) for kind, value in found.items()} if found else _NO_VALUES,
            locations=locations,
            name=name,
            text=line[: self._shown_characters] or None,
            stretches=stretches.of(data, self._hasher),
        )


def _pieces(passages: list[Passage]) -> list[str]:
    return [piece for passage in passages for piece in passage.pieces]
