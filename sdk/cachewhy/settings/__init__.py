"""What `instrument()` was asked for: arguments first, then `CACHEWHY_*`, then `OTEL_*` names."""

import os
import sys
from collections.abc import Iterable
from importlib import import_module
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from cachewhy.layout.fixes.strings import WireFix, parse
from cachewhy.model.outline import Capture

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

DEFAULT_ENDPOINT = "http://127.0.0.1:4318"
# A key's id is exported, so a short key could be found by trying them all.
MIN_HASH_KEY_LENGTH = 16
_GRPC_SCHEMES = ("grpc", "grpcs")
_SWITCH = {"": False, "false": False, "0": False, "true": True, "1": True}
# Names of programs that say nothing about the application they run.
_ANONYMOUS_PROGRAMS = {
    "", "-", "-c", "-m", "__main__", "app", "celery", "daphne", "fastapi", "flask", "granian",
    "gunicorn", "hypercorn", "ipykernel_launcher", "ipython", "main", "manage", "pytest",
    "streamlit", "uvicorn", "uwsgi",
}  # fmt: skip


class Settings(Struct, frozen=True, kw_only=True):
    service: str
    release: str
    environment: str
    endpoint: str
    token: str
    hash_key: str
    capture: Capture
    tracer_provider: "TracerProvider | None"
    fixes: tuple[WireFix, ...] = ()
    # The file that takes every span in their place, under `cachewhy run`.
    spool: str = ""

    @classmethod
    def read(
        cls,
        tracer_provider: "TracerProvider | None" = None,
        fixes: Iterable[str] | None = None,
        **given: str | None,
    ) -> Self:
        """Fill in what was not given, and raise if a setting cannot work."""

        def setting(name: str) -> str:
            value = given.get(name)
            if value is None:
                value = os.environ.get(f"CACHEWHY_{name.upper()}", "")
            if not isinstance(value, str):
                raise TypeError(f"{_label(name)} must be a string, not {type(value).__name__}.")
            return value.strip()

        if tracer_provider is not None:
            _check_provider(tracer_provider, given)
        otel = _otel_resource().get
        return cls(
            service=setting("service") or otel("service.name") or _default_service(),
            release=setting("release") or otel("service.version", ""),
            environment=setting("environment")
            or otel("deployment.environment.name")
            or otel("deployment.environment", ""),
            endpoint=_endpoint(setting("endpoint") or DEFAULT_ENDPOINT),
            token=_token(setting("token")),
            hash_key=_hash_key(setting("hash_key")),
            capture=_capture(setting("capture") or Capture.NAMES),
            tracer_provider=tracer_provider,
            fixes=parse(setting("fixes") if fixes is None else fixes),
            spool=setting("spool"),
        )

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.token}"} if self.token else {}

    @property
    def is_grpc(self) -> bool:
        return urlsplit(self.endpoint).scheme in _GRPC_SCHEMES

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.endpoint).hostname or ""
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def __repr__(self) -> str:
        # Error trackers print local variables, and two of the fields are secrets.
        return f"<Settings of {self.service} for {self.endpoint}>"


def is_disabled() -> bool:
    value = os.environ.get("CACHEWHY_DISABLED", "").strip()
    if value.lower() not in _SWITCH:
        raise ValueError(f"CACHEWHY_DISABLED must be true or false, not {value!r}.")
    return _SWITCH[value.lower()]


def _otel_resource() -> dict[str, str]:
    """Read here because OpenTelemetry is too slow to import at an application's start."""
    pairs = (p.partition("=") for p in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    resource = {key.strip(): unquote(value.strip()) for key, _, value in pairs}
    if service := os.environ.get("OTEL_SERVICE_NAME", "").strip():
        resource["service.name"] = service
    return resource


def _label(name: str) -> str:
    return f"cachewhy's {name} (CACHEWHY_{name.upper()})"


def _default_service() -> str:
    program = Path(sys.argv[0] if sys.argv else "")
    name = program.parent.name if program.stem == "__main__" else program.stem
    if name not in _ANONYMOUS_PROGRAMS:
        return name
    try:
        return Path.cwd().name or "app"
    except OSError:
        return "app"


def _endpoint(url: str) -> str:
    try:
        parts = urlsplit(url)
        known = parts.scheme in ("http", "https", *_GRPC_SCHEMES)
        usable = known and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(f"{_label('endpoint')} must be a URL such as {DEFAULT_ENDPOINT}.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(
            f"{_label('endpoint')} cannot hold a password or a query. Set CACHEWHY_TOKEN instead."
        )
    if parts.scheme in _GRPC_SCHEMES:
        _check_grpc(parts.path, parts.port)
    return url.rstrip("/").removesuffix("/v1/traces")


def _check_grpc(path: str, port: int | None) -> None:
    if path.strip("/") or not port:
        raise ValueError(
            f"For gRPC, {_label('endpoint')} needs a port and no path: grpc://127.0.0.1:4317."
        )
    try:
        # Now, because it uses a thread pool, which a process that has begun to exit cannot.
        import_module("opentelemetry.exporter.otlp.proto.grpc.trace_exporter")
    except ImportError as error:
        raise ValueError(f"{_label('endpoint')} asks for gRPC: install cachewhy[grpc].") from error


def _token(token: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise ValueError(f"{_label('token')} must be one line of ASCII text.")
    return token


def _hash_key(key: str) -> str:
    if 0 < len(key) < MIN_HASH_KEY_LENGTH:
        raise ValueError(
            f"{_label('hash_key')} needs at least {MIN_HASH_KEY_LENGTH} characters. "
            "Make one with: openssl rand -hex 32"
        )
    return key


def _capture(level: str) -> Capture:
    try:
        return Capture(level.lower())
    except ValueError:
        levels = ", ".join(Capture)
        raise ValueError(f"{_label('capture')} must be one of {levels}, not {level!r}.") from None


def _check_provider(provider: object, given: dict[str, str | None]) -> None:
    if not hasattr(provider, "get_tracer"):
        raise TypeError("cachewhy's tracer_provider must be an OpenTelemetry TracerProvider.")
    if given.get("endpoint"):
        raise ValueError("A tracer_provider has its own exporter: leave out endpoint.")
