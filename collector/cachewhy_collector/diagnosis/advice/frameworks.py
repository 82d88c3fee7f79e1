"""A fix in a framework's own terms. The settings are data, in `frameworks.toml`."""

import tomllib
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from string import Template

import msgspec
from msgspec import Struct

from cachewhy_collector.diagnosis.fixes.common.snippets import Language, Values
from cachewhy_collector.diagnosis.rules import Rule
from cachewhy_collector.diagnosis.verdict import Blame, Fix


class Setting(Struct, frozen=True):
    # As its makers write it.
    framework: str
    sentence: str
    code: str
    language: Language


class Row(Struct, frozen=True, forbid_unknown_fields=True):
    """A setting, and what it is for. A condition that is left out always holds."""

    id: str
    frameworks: tuple[str, ...]
    fixes: tuple[Fix, ...]
    sentence: str
    code: str
    language: Language = "python"
    # Whose setting it is, if that is not the framework that made the call.
    owner: str = ""
    sources: tuple[str, ...] = ()
    # The library that must have written the text.
    library: str = ""
    # The cache stores nothing unless the request marks it.
    needs_markers: bool = False
    # Patterns that each of these values must fit, or with a leading "!" must not.
    when: dict[str, tuple[str, ...]] = {}

    def fits(self, framework: str, fix: Fix, blame: Blame, rule: Rule, values: Values) -> bool:
        writers = {location.library for location in blame.locations}
        return (
            fix in self.fixes
            and (framework in self.frameworks or "*" in self.frameworks)
            and (not self.sources or blame.name in self.sources or blame.detail in self.sources)
            and (not self.library or writers == {self.library})
            and (not self.needs_markers or rule.needs_markers)
            and all(_is_like(str(values.get(name, "")), like) for name, like in self.when.items())
            and all(name in values for name in Template(self.code).get_identifiers())
        )


class _File(Struct, forbid_unknown_fields=True):
    names: dict[str, str]
    setting: list[Row]


def setting(framework: str, fix: Fix, blame: Blame, rule: Rule, values: Values) -> Setting | None:
    """The framework's own way to make the fix with these values, if it has one.

    Besides what the replay chose, `values` has the call's `format` and `host`. `unmarked` is how
    many segments stay behind the last marker, or "history" if only the head is marked.
    """
    values = _completed(values)
    row = next((row for row in rows() if row.fits(framework, fix, blame, rule, values)), None)
    if row is None:
        return None
    sentence, code = (Template(text).substitute(values) for text in (row.sentence, row.code))
    return Setting(_file().names[row.owner or framework], sentence, code.strip(), row.language)


def rows() -> list[Row]:
    return _file().setting


def _completed(values: Values) -> Values:
    """With the same cut in the terms that the settings need."""
    found = {"unmarked": 0, **values}
    limit, keep = values.get("limit_turns"), values.get("keep_turns")
    # A cut leaves `keep` turns ahead of the newest. One turn at a time would be a window still.
    if isinstance(limit, int) and isinstance(keep, int) and limit - keep > 1:
        found |= {"cut_turns": limit - keep, "least_turns": keep + 1}
    return found


def _is_like(value: str, patterns: tuple[str, ...]) -> bool:
    wanted = [pattern for pattern in patterns if pattern[0] != "!"] or ["*"]
    barred = [pattern[1:] for pattern in patterns if pattern[0] == "!"]
    return any(fnmatchcase(value, p) for p in wanted) and not any(
        fnmatchcase(value, p) for p in barred
    )


@cache
def _file() -> _File:
    text = (files(__package__) / "frameworks.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), _File)
