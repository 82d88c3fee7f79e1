"""What source text, in any language, says about files: which it names, fills and writes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from cachewhy.source_index.literals import PLACEHOLDER

TEMPLATE_SUFFIXES = (".hbs", ".j2", ".jinja", ".jinja2", ".mustache", ".prompt", ".tmpl", ".tpl")
SUFFIXES = (*TEMPLATE_SUFFIXES, ".md", ".txt", ".xml", ".yaml", ".yml")
# Frameworks look in these without being told to.
_CUSTOMARY_FOLDERS = ("prompts", "resources", "templates")

# On any other line, a word in quotes is no folder, though a user's folder may have that name.
_HANDLES_FILES = re.compile(r"dir|file|folder|loader|open\(|path| / ", re.IGNORECASE)
_SUFFIXES = re.compile(f"(?:{'|'.join(map(re.escape, SUFFIXES))})+$")
_COMMENT = re.compile(r"^[ \t]*(?:#|//|/?\*).*", re.MULTILINE)
_PATH = re.compile(r"""["'`]([\w./:${}-]++)["'`]""")
# What is fixed of a path: all that follows its last hole, scheme or step upwards.
_FIXED_END = re.compile(r"(?:.*(?:[}:]|\./))?/?(.*)")
# As in `load_prompt("system")`, where the function adds the suffix.
_STEM = re.compile(r"""(?i:load|prompt|read|render|template)\w{0,30}\(\s*["']([\w/-]+)["']""")
_INCLUDE = re.compile(r"""\{%-?\s*(?:include|extends|import|from)\s+["']([\w./-]+)["']""")
# A keyword argument, a key or a field, or a placeholder that is replaced by hand.
_KEY = re.compile(r"""\b(\w++)(?:=(?!=)|["']?: |,?\s*\}|,(?=[\w\s,]{0,200}\}))""")
_VARIABLE = re.compile(r"(?:\{+[-\s.]*|\$\{?|%\()([^\W\d]\w*)")
_LOOP_VARIABLE = re.compile(r"\{%-?\s*(?:for|set)\s+(\w+)")
_ASSIGNED = re.compile(r"\s*(?:self\.|const |let |var )?(\w+)[^=(]*=")
_WRITES = re.compile(
    r"\.(?:write_text|write_bytes|touch|mkdir)\(|makedirs\(|(?:[wW]rite|append)File"
    r"""|open\(.*["'][wax][bt+]?["']"""
)
_WORD = re.compile(r"\w+")


class Mention(Struct, frozen=True):
    """The end of a file's path, as one source file spells it."""

    path: str
    # The folder of that source file, and the names for which it gives values.
    folder: Path
    keys: frozenset[str]

    def fits(self, path: Path) -> bool:
        whole, end = path.as_posix(), f"/{self.path}"
        return whole.endswith(end) or _stem(whole).endswith(end)

    def fills(self, text: str) -> bool:
        """Whether the code calls the file a template, or has values for most of its holes."""
        if self.path.endswith(TEMPLATE_SUFFIXES):
            return True
        holes = {name for hole in PLACEHOLDER.findall(text) for name in _VARIABLE.findall(hole)[:1]}
        holes.difference_update(_LOOP_VARIABLE.findall(text))
        return 2 * len(holes & self.keys) > len(holes)


class Mentions:
    def __init__(self) -> None:
        self.folders = set(_CUSTOMARY_FOLDERS)
        # For each part of a path, the variables that it is kept in.
        self._variables: defaultdict[str, set[str]] = defaultdict(set)
        self._files: defaultdict[str, set[Mention]] = defaultdict(set)
        # The variables and the parts of paths on lines that write to disk.
        self._written: set[str] = set()

    def note(self, root: Path, file: str, source: str) -> None:
        """Take in the source of `file`, which lies below `root`."""
        source = _COMMENT.sub("", source)
        self.folders.update(file.split("/")[:-1])
        paths = _STEM.findall(source)
        for row in source.split("\n"):
            found = _PATH.findall(row)
            parts = [part for path in found for part in re.split("[/:]", path)]
            if parts and _HANDLES_FILES.search(row):
                self.folders.update(parts)
            if parts and (assigned := _ASSIGNED.match(row)):
                for part in parts:
                    self._variables[part].add(assigned[1])
            if _WRITES.search(row):
                self._written.update(parts, _WORD.findall(_PATH.sub("", row)))
            paths += (path for path in found if path.endswith(SUFFIXES))
        if paths:
            self._note_files(paths, (root / file).parent, frozenset(_KEY.findall(source)))

    def note_includes(self, template: Path, text: str, mention: Mention) -> None:
        """Take in a template, which is code since `mention` fills it."""
        self._note_files(_INCLUDE.findall(text), template.parent, mention.keys)

    def of(self, name: str) -> set[Mention]:
        """What may mean a file with this name."""
        if not name.endswith(SUFFIXES):
            return set()
        return {*self._files.get(name, ()), *self._files.get(_stem(name), ())}

    def resolve(self, paths: Iterable[Path]) -> dict[Path, list[Mention]]:
        """The paths that the code spells, each with the mentions that can mean no other.

        Of two files with one name, either may be a user's version of the other.
        """
        fitting: defaultdict[Mention, list[Path]] = defaultdict(list)
        for path in paths:
            for mention in self.of(path.name):
                if mention.fits(path):
                    fitting[mention].append(path)
        resolved: dict[Path, list[Mention]] = {p: [] for found in fitting.values() for p in found}
        for mention, found in fitting.items():
            meant = [path for path in found if path.is_relative_to(mention.folder)] or found
            if len(meant) == 1:
                resolved[meant[0]].append(mention)
        return resolved

    def is_written(self, file: str) -> bool:
        return any(
            part in self._written or not self._written.isdisjoint(self._variables.get(part, ()))
            for part in file.split("/")
        )

    def _note_files(self, paths: Iterable[str], folder: Path, keys: frozenset[str]) -> None:
        for path in paths:
            end = _FIXED_END.sub(r"\1", path, count=1)
            self.folders.update(re.split("[/:]", path)[:-1])
            self._files[end.rpartition("/")[2]].add(Mention(end, folder, keys))


def _stem(path: str) -> str:
    """Without its suffixes, of which `system.md.j2` has two."""
    return _SUFFIXES.sub("", path)
