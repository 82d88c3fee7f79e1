"""Turns the SDK on and off, and keeps it working through forks and to the process's exit."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from cachewhy.capture import fixing
from cachewhy.capture.stacks import install_hooks
from cachewhy.export.worker import Worker, importing
from cachewhy.host import native
from cachewhy.host.exits import Exits
from cachewhy.model.outline import Capture
from cachewhy.settings import Settings, is_disabled, variables
from cachewhy.settings import hash_key as hash_keys

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider


class _Runtime:
    def __init__(self, settings: Settings) -> None:
        variables.warn_of_unknown()
        self.settings = settings
        self._key = hash_keys.load(settings)
        self.worker = Worker(settings, self._key)
        self._hooks = install_hooks(self.worker, signing=bool(settings.fixes))
        fixing.fixer = self.worker.fixer
        self._exits = Exits(lambda: self.worker.finish())

    def stop(self) -> None:
        fixing.fixer = None
        self._exits.remove()
        for hook in self._hooks:
            hook.remove()
        self.worker.stop()

    def forked(self) -> None:
        """What the parent queued is the parent's to send, and its thread did not come along."""
        self.worker.stopped = True
        self.worker = Worker(self.settings, self._key)
        fixing.fixer = self.worker.fixer
        for hook in self._hooks:
            hook.recorder = self.worker


_runtime: _Runtime | None = None
_switching = native.RLock()


def instrument(
    *,
    service: str | None = None,
    release: str | None = None,
    environment: str | None = None,
    endpoint: str | None = None,
    token: str | None = None,
    hash_key: str | None = None,
    capture: Capture | Literal["hashes", "names", "text"] | None = None,
    fixes: Iterable[str] | None = None,
    tracer_provider: "TracerProvider | None" = None,
) -> None:
    """Emit a span for every LLM call that this process makes from now on.

        import cachewhy
        cachewhy.instrument(service="support-agent")

    A setting that is left out is read from its variable, such as `CACHEWHY_SERVICE`. One that
    cannot work raises `ValueError` or `TypeError`. A later call with other arguments replaces the
    settings; one with the same arguments, or with none, changes nothing. With
    `CACHEWHY_DISABLED=true`, no call does anything.

    Args:
        service: The application's name. By default OpenTelemetry's, or that of the program.
        release: Its version, so that a finding can say where a drift began.
        environment: Where it runs, such as "production".
        endpoint: The collector's URL, by default http://127.0.0.1:4318. `grpc://` for gRPC.
        token: The bearer token that the collector asks for.
        hash_key: The secret that keys every hash. By default it is derived from the token.
        capture: How much of a prompt may leave the process, by default "names".
        fixes: Changes to make to each request, as findings give them: `["append=Task list"]`.
            Without any, no request is ever altered.
        tracer_provider: Make the spans through this provider, and send none directly.
    """
    global _runtime
    if is_disabled():
        return
    given = {
        "service": service,
        "release": release,
        "environment": environment,
        "endpoint": endpoint,
        "token": token,
        "hash_key": hash_key,
        "capture": capture,
    }
    settings = Settings.read(tracer_provider, fixes, **given)
    bare = all(value is None for value in (tracer_provider, fixes, *given.values()))
    with _switching:
        if _runtime is None or not (bare or settings == _runtime.settings):
            uninstrument()
            _runtime = _Runtime(settings)


def uninstrument() -> None:
    """Undo `instrument()`, after sending what has been observed. Takes two seconds at most."""
    global _runtime
    with _switching:
        runtime, _runtime = _runtime, None
        if runtime is not None:
            runtime.stop()


def flush(timeout_seconds: float = 2.0) -> bool:
    """Send the calls that have ended, and tell whether the collector took them in time.

    Calls are sent every second and at exit anyway. Flush where the process may be frozen or
    killed first, as at the end of a serverless handler.
    """
    runtime = _runtime
    return runtime is None or runtime.worker.flush(timeout_seconds)


def _after_fork_in_child() -> None:
    global _switching
    importing.release()
    _switching = native.RLock()
    if _runtime is not None:
        _runtime.forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=importing.acquire,
        after_in_parent=importing.release,
        after_in_child=_after_fork_in_child,
    )
