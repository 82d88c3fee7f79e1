"""Sets up a run's environment, and says why it may have seen nothing."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from cachewhy.settings import Settings
from cachewhy_cli.run import process, routes
from cachewhy_cli.run.relay import Relay


class Watch:
    """`folder` is its own, and `variables` are the SDK's settings for every process."""

    def __init__(
        self, folder: Path, settings: Settings, variables: Mapping[str, str], *, direct: bool
    ) -> None:
        self._folder, self._direct = folder, direct
        self._routes = routes.find(os.environ, Path.cwd())
        self._relay = Relay(self._routes, settings, Path.cwd())
        proxied = {
            name: self._relay.url(routes.origin(url)) + urlsplit(url).path
            for name, url in self._routes.urls.items()
        }
        self._environment = {**os.environ, **variables, **proxied, **_without_web_proxy()}
        if direct:
            self._instrument_python(proxied)

    def run(self, command: Sequence[str], meanwhile: Callable[[], object]) -> int:
        self._relay.start()
        try:
            return process.run(command, self._environment, meanwhile)
        finally:
            self._relay.stop()

    def _instrument_python(self, proxied: Mapping[str, str]) -> None:
        plan = {
            "sdk": _folders("cachewhy"),
            "libraries": _folders("msgspec", "xxhash"),
            "variables": {name: [os.environ.get(name), url] for name, url in proxied.items()},
        }
        (self._folder / "plan.json").write_text(json.dumps(plan), encoding="utf-8")
        shutil.copy(Path(__file__).with_name("sitecustomize.py"), self._folder)
        paths = str(self._folder), os.environ.get("PYTHONPATH")
        self._environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def gaps(self) -> Iterator[str]:
        """What a program that needs the proxy may have sent past it."""
        return self._left_alone() if self._relay.requests else iter(())

    def _left_alone(self) -> Iterator[str]:
        for name, why in self._routes.left_alone.items():
            yield f"{name} was left as it is, because {why}."

    def reasons(self) -> Iterator[str]:
        """Why a call may have gone unseen, the particular ones first."""
        yield from (f"The proxy {refusal}" for refusal in sorted(self._relay.refusals))
        if paths := [request for request, _ in self._relay.requests.most_common(3)]:
            yield f"The proxy passed on {', '.join(paths)}, which is no API that cachewhy reads."
        yield from self._left_alone()
        if (notes := self._folder / "uninstrumented").exists():
            for python in dict.fromkeys(notes.read_text(encoding="utf-8").splitlines()):
                yield (
                    f"The SDK could not be loaded into {python}. Install cachewhy there, or run "
                    "cachewhy on the same version of Python."
                )
        if self._direct:
            yield (
                "Python is watched through httpx, aiohttp and botocore. If the program calls "
                "through requests or urllib, add --proxy."
            )
        yield (
            f"Other programs are seen only if they take their base URL from "
            f"{', '.join(self._routes.urls) or 'a variable'}. One in the code or in a "
            "configuration file wins over these, and a container does not inherit them."
        )
        yield "Codex ignores them, but keeps logs: cachewhy analyze ~/.codex/sessions"


def _folders(*packages: str) -> dict[str, str]:
    specs = filter(None, map(find_spec, packages))
    return {spec.name: str(Path(spec.origin or "").parents[1]) for spec in specs}


def _without_web_proxy() -> dict[str, str]:
    """A company's proxy cannot reach a port of this machine."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
        return {}
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    joined = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
    return {"no_proxy": joined, "NO_PROXY": joined}
