"""Finds files, and reads the JSON values in them with the lines on which they start."""

import csv
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

STANDARD_INPUT = Path("-")
_NAME = re.compile(r"\.(json|jsonl|ndjson|har)(\.gz)?$", re.IGNORECASE)
_TABLE_NAME = re.compile(r"\.csv(\.gz)?$", re.IGNORECASE)
# What Claude Code keeps beside its logs.
_NO_LOG = re.compile(r"(^|/)(tool-results/|sessions-index\.json$|agent-[^/]*\.meta\.json$)")
# The header of a table that Langfuse exported.
_COLUMNS = re.compile(rb'("?\w+"?,)+"?(trace_id|traceId|project_id|projectId)"?,')
_GZIP = b"\x1f\x8b"
_BOM = b"\xef\xbb\xbf"
# The first line of an array, or of an object that goes on over several lines.
_OPENS_DOCUMENT = re.compile(rb"\[\s*(\{|$)|\{(.*[{\[,])?$")
_ARCHIVE = re.compile(rb'\{\s*"log"\s*:')
# JavaScript cuts strings in the middle of a character, and then writes half of its escape.
_HALF_CHARACTER = re.compile(rb"\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.", re.IGNORECASE)
_VALUE = re.compile(r"\S")
# Longer than most lines, which then need not be joined from pieces.
_BUFFER_BYTES = 2**20
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


class UnusableInput(Exception):
    """Its message says what is wrong and what was expected."""


class Item(Struct):
    """A line, an element of an array, or an entry of an archive. Or why it could not be read."""

    line: int
    # An object's fields, which are valid JSON but not yet decoded.
    fields: dict[str, Raw] = {}
    error: str | None = None

    def get(self, name: str) -> Any:
        return msgspec.json.decode(self.fields.get(name, b"null"))


class _Log(Struct):
    entries: list[Raw]


class _Archive(Struct):
    log: _Log


def found(paths: Sequence[Path]) -> list[Path]:
    """Each file once. A folder stands for the files in and below it, by name and number."""
    files: dict[Path, Path] = {}
    for path in paths:
        for file in _within(path) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def items(path: Path) -> Iterator[Item]:
    try:
        with ExitStack() as stack:
            raw = (
                sys.stdin.buffer
                if path == STANDARD_INPUT
                else stack.enter_context(path.open("rb", 0))
            )
            file = io.BufferedReader(raw, _BUFFER_BYTES)  # type: ignore[type-var]
            stack.callback(file.detach)
            yield from _unpacked(file) if file.peek(2).startswith(_GZIP) else _items(file)
    except (OSError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UnusableInput(
            f"Cannot read {path}: {reason}; check the path and the file."
        ) from error


def _within(folder: Path) -> list[Path]:
    files = [
        file
        for file in folder.rglob("*")
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not _NO_LOG.search(file.relative_to(folder).as_posix())
        and file.is_file()
    ]
    # A table beside JSON files is seldom traffic.
    tables = [file for file in files if _TABLE_NAME.search(file.name)]
    if not (files := [file for file in files if _NAME.search(file.name)] or tables):
        raise UnusableInput(f"{folder} holds no .jsonl, .ndjson, .json, .har or .csv file.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _unpacked(file: io.BufferedIOBase) -> Iterator[Item]:
    """A log that is still being written, or whose writer died, ends in the middle of a block."""
    cut: list[Item] = []

    def whole_lines() -> Iterator[bytes]:
        number = 1
        try:
            # A buffer of our own around this would lose what it holds at the cut.
            for line in gzip.GzipFile(fileobj=file):
                yield line
                number += 1
        except EOFError:
            cut.append(Item(number, error="The gzip file is cut short here"))

    yield from _items(whole_lines())
    yield from cut


def _items(file: Iterable[bytes]) -> Iterator[Item]:
    lines, is_first = enumerate(file, 1), True
    for number, whole in lines:
        if not (line := whole.removeprefix(_BOM).strip()):
            continue
        if is_first and _OPENS_DOCUMENT.match(line):
            yield from _documents(b"".join([line, b"\n", *(rest for _, rest in lines)]), number)
        elif is_first and _COLUMNS.match(line):
            yield from _rows(chain([line], (rest for _, rest in lines)), number)
        elif is_first and line.startswith(b"PAR1"):
            yield Item(number, error="The file is Parquet: export JSON Lines or CSV")
            return
        else:
            yield from _split(line, number)
        is_first = False


def _rows(lines: Iterable[bytes], first: int) -> Iterator[Item]:
    csv.field_size_limit(2**31 - 1)  # A cell holds a whole prompt.
    table = csv.reader(line.decode(errors="replace") for line in lines)
    line = first
    try:
        names, line = next(table), first + 1
        for row in table:
            if len(row) == len(names):
                cells = (Raw(msgspec.json.encode(cell)) for cell in row)
                yield Item(line, dict(zip(names, cells, strict=True)))
            elif row:
                yield Item(line, error=f"The row has {len(row)} cells for {len(names)} columns")
            line = first + table.line_num
    except csv.Error as error:
        yield Item(line, error=f"The CSV is broken here ({error})")


def _documents(data: bytes, line: int) -> Iterator[Item]:
    """Values that span lines, one after another. Nothing behind a broken one can be trusted."""
    try:
        text, end, first = data.decode(), 0, line
        while begins := _VALUE.search(text, end):
            line += text.count("\n", end, begins.start())
            _, end = json.JSONDecoder().raw_decode(text, begins.start())
            yield from _split(text[begins.start() : end].encode(), line)
            line += text.count("\n", begins.start(), end)
    except json.JSONDecodeError as error:
        yield Item(first + error.lineno - 1, error=f"The JSON is broken here ({error.msg})")
    except (UnicodeDecodeError, RecursionError) as error:
        yield Item(line, error=f"The file is not one whole JSON object in UTF-8 ({error})")


def _split(data: bytes, line: int) -> Iterator[Item]:
    if not data.startswith(b"[") and not _ARCHIVE.match(data):
        yield _item(data, line)
        return
    try:
        parts, position = _parts(data), 0
    except (ValueError, RecursionError) as error:
        yield _unreadable(line, error)
        return
    for part in map(bytes, parts):
        start = data.find(part, position)
        line += data.count(b"\n", position, start)
        yield _item(part, line)
        line, position = line + part.count(b"\n"), start + len(part)


def _parts(data: bytes) -> list[Raw]:
    if data.startswith(b"["):
        return msgspec.json.decode(data, type=list[Raw])
    return msgspec.json.decode(data, type=_Archive).log.entries


def _item(data: bytes, line: int) -> Item:
    try:
        if not data.isascii():
            data.decode()  # The decoder does not look inside the strings that it leaves raw.
        if data.startswith(b"{"):
            return Item(line, _decode_fields(data))
        msgspec.json.decode(data, type=Raw)
    except (ValueError, RecursionError) as error:
        mended = _HALF_CHARACTER.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], data)
        return _unreadable(line, error) if mended == data else _item(mended, line)
    return Item(line, error="The record is not a JSON object")


def _unreadable(line: int, error: Exception) -> Item:
    return Item(line, error=f"The line is not one whole JSON object in UTF-8 ({error})")
