"""Which base-URL variables go through the proxy, and to where."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from msgspec import Struct

from cachewhy.source_index.modules import LARGEST_FILE_BYTES

_ANTHROPIC = "https://api.anthropic.com"
_KEY_HEADERS = (b"authorization", b"x-api-key", b"x-goog-api-key")
_MOST_FILES = 5000
_NOT_THE_PROGRAM = ("node_modules", "site-packages", "target", "vendor", "venv")
_ONLY_TO_READ = re.compile(r"\.(md|rst|html|log|jsonl|har)$|env.*(example|sample|template)")


class _Provider(Struct):
    # The first is the one that is given the usual URL.
    variables: tuple[str, ...]
    usual_url: str
    # What the keys that it issues look like.
    key: bytes
    # Other signs that its client talks to another server.
    signs: tuple[str, ...] = ()


_PROVIDERS = (
    _Provider(
        ("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"),
        "https://api.openai.com/v1",
        rb"sk-(proj|svcacct|admin)-|sk-\w+T3BlbkFJ",
        ("AzureOpenAI", "AZURE_OPENAI_API_KEY"),
    ),
    _Provider(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"), _ANTHROPIC, rb"sk-ant-"),
    _Provider(
        ("GOOGLE_GEMINI_BASE_URL",),
        "https://generativelanguage.googleapis.com",
        rb"AIza|AQ\.|ya29\.",
    ),
    _Provider(("GROQ_BASE_URL",), "https://api.groq.com", rb"gsk_"),
)


class Guess(Struct):
    """A usual URL that nobody named. The program may have meant another server."""

    variable: str
    url: str
    key: bytes

    def is_borne_out(self, headers: Iterable[tuple[bytes, bytes]], query: bytes) -> bool:
        """The request has a key that this provider issued."""
        given = [value for name, value in headers if name in _KEY_HEADERS]
        given += parse_qs(query).get(b"key", [])
        return any(re.match(rb"((?i:bearer) +)?(%b)" % self.key, key) for key in given)

    @property
    def refusal(self) -> str:
        return (
            f"did not send a request to {self.url}, because it has no key of that provider's. "
            f"Export {self.variable} with the URL that the program uses."
        )


class Routes(Struct):
    # The upstream's URL, by variable.
    urls: dict[str, str] = {}
    # Why each of the other variables was not set.
    left_alone: dict[str, str] = {}
    # By origin.
    guesses: dict[str, Guess] = {}


def find(environment: Mapping[str, str], folder: Path) -> Routes:
    """A variable that is set keeps its URL.

    One that is not would override the program's own default or its .env file, and send its key
    and its prompts to another host. So it gets the usual URL only if nothing mentions it,
    and even then that is a guess.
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
    named = set(map(origin, routes.urls.values()))
    words = [word for provider in unset for word in provider.variables + provider.signs]
    places = _mentions(words, folder) | {w: "the environment" for w in words if environment.get(w)}
    for provider in unset:
        name = provider.variables[0]
        if word := next((w for w in provider.variables + provider.signs if w in places), None):
            routes.left_alone[name] = f"{places[word]} has {word}. Export the URL that you use"
        else:
            routes.urls[name] = url = provider.usual_url
            if origin(url) not in named:
                routes.guesses[origin(url)] = Guess(name, url, provider.key)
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
            is_plain = not _ONLY_TO_READ.search(path.name) and path.is_file()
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
