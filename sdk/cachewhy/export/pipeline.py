"""From observation to span."""

from collections import defaultdict
from collections.abc import Iterable
from secrets import token_hex

from msgspec.structs import replace

from cachewhy.capture.observation import Observation
from cachewhy.export.sent import SentOutlines
from cachewhy.export.sink import Draft, Sink
from cachewhy.export.spool import Spool
from cachewhy.fingerprint.fingerprinter import Fingerprinter
from cachewhy.formats import is_call, is_reported, openai_result
from cachewhy.host.guard import guard
from cachewhy.host.memo import Memo
from cachewhy.host.notices import Notices
from cachewhy.model import span
from cachewhy.model.call import Call, Fixes
from cachewhy.model.outline import Capture
from cachewhy.settings import Settings
from cachewhy.source_index import CodeIndex, call_sites

_MAX_SERVICES = 256
_REMEMBERED_RESPONSES = 1000


class Pipeline:
    """Belongs to one thread."""

    def __init__(self, settings: Settings, key: bytes, notices: Notices, code: CodeIndex) -> None:
        self._settings = settings
        self._code = None if settings.capture is Capture.HASHES else code
        self._fingerprinter = Fingerprinter(key, settings.capture, self._code)
        # The collector keeps each service's outlines apart.
        self._sent: defaultdict[str, SentOutlines] = defaultdict(SentOutlines)
        # By response id, whether its result has been sent since it was made.
        self._results: Memo[str, bool] = Memo(_REMEMBERED_RESPONSES)
        self._lost = self._skipped = 0
        self._sender = token_hex(8)
        self.sink = _sink(settings, notices)

    @property
    def settled(self) -> int:
        """How many observations were delivered or, like a poll, proved to need no span."""
        return self.sink.taken + self._skipped

    def index_code(self) -> None:
        if self._code is not None:
            with guard:
                self._code.refresh()

    def export(self, observations: Iterable[Observation], dropped: int = 0) -> int:
        """Give the sink a span for each call, and tell how many observations were not lost.

        `dropped` counts the calls so far that never came this far.
        """
        self.index_code()
        # A lost span may have carried outlines. Making them again is no use while the sink is full.
        lost = self.sink.lost != self._lost and not self.sink.full
        if lost or len(self._sent) > _MAX_SERVICES:
            self._lost = self.sink.lost
            self._sent.clear()
        drafts, skipped = [], 0
        for observation in observations:
            try:
                if draft := self._draft(observation, dropped + self._lost):
                    drafts.append(draft)
                else:
                    skipped += 1
            except Exception as error:
                guard.absorb(error)
        self._skipped += skipped
        with guard:
            self.sink.add(drafts)
            return len(drafts) + skipped
        self._sent.clear()
        return skipped

    def _draft(self, observation: Observation, dropped: int) -> Draft | None:
        settings, exchange = self._settings, observation.exchange()
        if not (is_call(exchange.url, exchange.request_body) and is_reported(exchange)):
            return None
        service = observation.service or settings.service
        sent = self._sent[service]
        call, outlines = self._fingerprinter.call(
            exchange,
            sent.segments(),
            service=service,
            environment=settings.environment,
            release=observation.release or settings.release,
            fixes=observation.fixes(exchange.status) if observation.fixes else Fixes(),
            **call_sites.read(observation.frames)._asdict(),
        )
        if self._is_repeat(call):
            return None
        if dropped:
            call = replace(call, sender=self._sender, dropped_calls=min(dropped, 2**31 - 1))
        unsent = sent.unsent(outlines)
        attributes = span.attributes(call, unsent)
        if observation.service or observation.release:
            attributes |= span.resource(call.service, call.environment, call.release)
        draft = Draft.of(call, attributes, round((call.started or 0) * 1e9), observation.parent)
        sent.note(unsent)
        return draft

    def _is_repeat(self, call: Call) -> bool:
        """The collector counts a result once anyway, but the host's own backend would not."""
        id, is_result = call.response_id or "", call.format == openai_result.NAME
        sent = bool(self._results.get(id))
        if is_result != sent:
            self._results.put(id, is_result)
        return is_result and sent


def _sink(settings: Settings, notices: Notices) -> Sink:
    resource = span.resource(settings.service, settings.environment, settings.release)
    if settings.spool:
        return Spool(settings.spool, resource)
    # A program under `cachewhy run` need not have OpenTelemetry.
    from cachewhy.export.outbox import Outbox
    from cachewhy.export.provider import ProviderSink

    if settings.tracer_provider is None:
        return Outbox(settings, resource, notices)
    return ProviderSink(settings.tracer_provider, resource)
