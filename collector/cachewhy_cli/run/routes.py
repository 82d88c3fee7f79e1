"""Which base-URL variables go through the proxy, and to where."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from cachewhy.source_index.modules import LARGEST_FILE_BYTES

_ANTHROPIC = "https://api.anthropic.com"
_MOST_FILES = 5000
_NOT_THE_PROGRAM = ("node_modules", "site-packages", "target", "vendor", "venv")
_MAY_CONFIGURE = re.compile(
    r"^\.env(?!.*(example|sample|template))|^Makefile$|^package\.json$"
    r"|\.([cm]?[jt]sx?|cs|dart|env|exs?|go|java|kt|php|properties|py|rb|rs|scala|sh|swift|toml)$"
)


class _Provider(Struct):
    # The first is the one that is given the usual URL.
    variables: tuple[str, ...]
    usual_url: str
    # Other signs that its client talks to another server.
    signs: tuple[str, ...] = ()


_PROVIDERS = (
    _Provider(
        ("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"),
        "https://api.openai.com/v1",
        ("AzureOpenAI", "AZURE_OPENAI_API_KEY"),
    ),
    _Provider(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"), _ANTHROPIC),
    _Provider(("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com"),
    _Provider(("GROQ_BASE_URL",), "https://api.groq.com"),
)


class Routes(Struct):
    # The upstream's URL, by variable.
    urls: dict[str, str] = {}
    # Why each of the other variables was not set.
    left_alone: dict[str, str] = {}


def find(environment: Mapping[str, str], folder: Path) -> Routes:
    """A variable that is set keeps its URL.

    One that is not would override the program's own default or its .env file, and send its key
    and its prompts to another host. So it gets the usual URL only if nothing mentions it.
    """
    routes, unset = Routes(), []
    for provider in _PROVIDERS:
        given = {name: environment[name] for name in provider.variables if environment.get(name)}
        for name, url in given.items():
            if _is_plain(url):
                routes.urls[name] = url
            else:
                routes.left_alone[name] = "it is no plain http or https URL"
        unset += [] if given else [provider]
    words = [word for provider in unset for word in provider.variables + provider.signs]
    places = _mentions(words, folder) | {w: "the environment" for w in words if environment.get(w)}
    for provider in unset:
        name = provider.variables[0]
        if word := next((w for w in provider.variables + provider.signs if w in places), None):
            routes.left_alone[name] = f"{places[word]} has {word}. Export the URL that you use"
        else:
            routes.urls[name] = provider.usual_url
    return routes


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def path_at(upstream: str, path: bytes) -> bytes:
    """Vercel's client adds the version to Anthropic's own URL, and so not to the proxy's."""
    return b"/v1" + path if (upstream, path) == (_ANTHROPIC, b"/messages") else path


def _is_plain(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(is_web) and not re.search(r"[\s?#]", url) and "@" not in parts.netloc


def _mentions(words: list[str], folder: Path) -> dict[str, str]:
    """For each word, a file that holds it."""
    found: dict[str, str] = {}
    above = (file for parent in folder.parents for file in parent.glob(".env*"))
    for path in chain(above, islice(_files(folder), _MOST_FILES)) if words else ():
        with suppress(OSError):
            is_plain = _MAY_CONFIGURE.search(path.name) and path.is_file()
            if is_plain and path.stat().st_size <= LARGEST_FILE_BYTES:
                content, name = path.read_bytes(), os.path.relpath(path, folder)
                found = {word: name for word in words if word.encode() in content} | found
    return found


def _files(folder: Path) -> Iterator[Path]:
    """The nearest first."""
    waiting = [folder]
    for parent in waiting:
        with suppress(OSError), os.scandir(parent) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield Path(entry)
                elif entry.name[0] != "." and entry.name not in _NOT_THE_PROGRAM:
                    waiting.append(Path(entry))
