"""Makes OpenTelemetry spans of drafts."""

from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, cast

from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.sdk.version import __version__ as sdk_version
from opentelemetry.trace import (
    NonRecordingSpan,
    Span,
    SpanKind,
    StatusCode,
    Tracer,
    TracerProvider,
    set_span_in_context,
)

from cachewhy.export.sink import Draft
from cachewhy.host.pace import breathe
from cachewhy.model import span

# `Resource.create` adds these, and with them all of the application's OTEL_RESOURCE_ATTRIBUTES.
_TELEMETRY_SDK = {
    "telemetry.sdk.name": "opentelemetry",
    "telemetry.sdk.language": "python",
    "telemetry.sdk.version": sdk_version,
}
# A limit that is left out is read from the application's variables.
_NO_LIMITS = sdk.SpanLimits(*[sdk.SpanLimits.UNSET] * 8)


def tracer_of(provider: TracerProvider) -> Tracer:
    # A frozen application may have no metadata.
    with suppress(PackageNotFoundError):
        return provider.get_tracer(span.SCOPE, version("cachewhy"))
    return provider.get_tracer(span.SCOPE)


def record(tracer: Tracer, draft: Draft, attributes: Mapping[str, Any]) -> Span:
    """The draft's span, ended."""
    breathe()
    context = Context()
    if draft.parent is not None:
        context = set_span_in_context(NonRecordingSpan(draft.parent), context)
    made = tracer.start_span(
        draft.name, context, SpanKind.CLIENT, attributes, start_time=draft.start_ns
    )
    if draft.failed:
        made.set_status(StatusCode.ERROR)
    made.end(draft.end_ns)
    return made


class _DraftIds(IdGenerator):
    draft: Draft

    def generate_trace_id(self) -> int:
        return self.draft.trace_id

    def generate_span_id(self) -> int:
        return self.draft.span_id


class _Resource(Resource):
    # The encoder hashes it for each span, and a plain one writes itself as JSON to get that hash.
    __hash__ = object.__hash__


class PrivateTracer:
    """On a provider of its own, which none of the application's `OTEL_*` settings reaches."""

    def __init__(self, resource: Mapping[str, str]) -> None:
        self._ids = _DraftIds()
        provider = sdk.TracerProvider(
            ALWAYS_ON,
            _Resource({**_TELEMETRY_SDK, **resource}),
            shutdown_on_exit=False,
            id_generator=self._ids,
            span_limits=_NO_LIMITS,
        )
        # People set OTEL_SDK_DISABLED to silence a framework, and no argument overrides it.
        provider._disabled = False
        # The provider is let go: while it lives, it runs resource detectors in every forked child.
        self._tracer = tracer_of(provider)

    def span(self, draft: Draft) -> sdk.ReadableSpan:
        self._ids.draft = draft
        return cast(sdk.ReadableSpan, record(self._tracer, draft, draft.attributes))
