"""The ways in which applications set the sections of a prompt apart."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    section: Callable[[str, list[str]], str]
    # None sends each section as a block of its own.
    separator: str | None = "\n\n"
    frame: str = "{}"
    titled: bool = True
    # Tag names stay in English, whatever language they enclose.
    translated: bool = True

    def render(self, sections):
        """The text blocks for (title, lines) pairs. A section with no lines is left out."""
        texts = [self.section(title, lines) for title, lines in sections if lines]
        return texts if self.separator is None else [self.frame.format(self.separator.join(texts))]


def headed(heading):
    return lambda title, lines: "\n".join([heading.format(title), *lines])


def tagged(indent=""):
    def section(title, lines):
        tag = title.lower().replace(" ", "_")
        body = [indent + line for line in lines]
        return "\n".join(indent + line for line in [f"<{tag}>", *body, f"</{tag}>"])

    return section


def keyed(title, lines):
    return f"{title}: " + "; ".join(line.removeprefix("- ") for line in lines)


STYLES = {
    "markdown": Style(headed("# {}")),
    "markdown-nested": Style(headed("### {}\n"), frame="# Assistant\n\n## Context\n\n{}"),
    "xml": Style(tagged(), "\n", translated=False),
    "xml-nested": Style(tagged("  "), "\n", "<context>\n{}\n</context>", translated=False),
    "labels": Style(headed("{}:")),
    "brackets": Style(headed("[{}]")),
    "bars": Style(headed("=== {} ===")),
    "keys": Style(keyed, "\n"),
    "paragraphs": Style(lambda _, lines: "\n".join(lines), titled=False),
    "blocks": Style(headed("## {}"), None),
}
