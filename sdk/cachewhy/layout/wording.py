"""Everything that a layout says to the model."""

from collections.abc import Iterable
from datetime import date, datetime
from difflib import unified_diff
from html import escape


def context(name: str, text: str) -> str:
    return _element("context", name, text)


def attachment(name: str, text: str) -> str:
    return _element("context", name, text, "for this turn only")


def update(name: str, old: str | None, new: str) -> str:
    """The new value, or a diff from `old` where that is under half as long."""
    whole = _element("update", name, new or "(empty)", "replaces any earlier value")
    if not old or not new:
        return whole
    hunks = list(unified_diff(old.split("\n"), new.split("\n"), n=1, lineterm=""))[2:]
    diff = _element("update", name, "\n".join(hunks), "a diff from the last value")
    return diff if len(diff) < len(whole) / 2 else whole


def moved(texts: Iterable[str]) -> str:
    """Sections of the system prompt, which carry their own titles."""
    return "<context>\n{}\n</context>".format("\n\n".join(texts))


def summary(text: str) -> str:
    return f"<earlier_conversation>\n{text}\n</earlier_conversation>"


def withdrawn(tool_names: list[str]) -> str:
    return "\n".join(f"Do not call {name}." for name in tool_names)


def age(then: date, now: date | None) -> str:
    # Calendar buckets turn over together, where "the last 7 days" would move some age daily.
    now = now or datetime.now(then.tzinfo if isinstance(then, datetime) else None)
    if isinstance(then, datetime) and isinstance(now, datetime) and then.tzinfo:
        then = then.astimezone(now.tzinfo)
    if then.toordinal() >= now.toordinal():
        return "today"
    if then.isocalendar()[:2] == now.isocalendar()[:2]:
        return "this week"
    return "this month" if (then.year, then.month) == (now.year, now.month) else "older"


def _element(tag: str, name: str, text: str, note: str = "") -> str:
    attributes = f'name="{escape(name)}"' + (f' note="{note}"' if note else "")
    return f"<{tag} {attributes}>\n{text}\n</{tag}>"
