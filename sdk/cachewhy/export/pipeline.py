"""From observation to span."""

from collections.abc import Iterable

from cachewhy import span
from cachewhy.capture.observation import Observation
from cachewhy.code import CodeIndex
from cachewhy.export.ledger import Ledger
from cachewhy.export.otlp import OtlpSink
from cachewhy.export.provider import ProviderSink
from cachewhy.export.sink import Draft, Sink
from cachewhy.fingerprint import Fingerprinter
from cachewhy.guard import guard
from cachewhy.notices import Notices
from cachewhy.outline import Capture
from cachewhy.settings import Settings


class Pipeline:
    """Belongs to one thread."""

    def __init__(self, settings: Settings, key: bytes, notices: Notices) -> None:
        self._settings = settings
        self._code = None if settings.capture is Capture.HASHES else CodeIndex()
        self._fingerprinter = Fingerprinter(key, settings.capture, self._code)
        self._ledger = Ledger()
        self._lost = 0
        resource = span.resource(settings.service, settings.environment, settings.release)
        self.sink: Sink
        if settings.tracer_provider is None:
            self.sink = OtlpSink(settings, resource, notices)
        else:
            self.sink = ProviderSink(settings.tracer_provider, resource)

    def index_code(self) -> None:
        if self._code is not None:
            with guard:
                self._code.refresh()

    def export(self, observations: Iterable[Observation]) -> int:
        """Give the sink a span for each observation, and tell how many it took."""
        self.index_code()
        if self.sink.lost != self._lost:
            # A lost span may have carried outlines.
            self._lost = self.sink.lost
            self._ledger.forget()
        drafts = []
        for observation in observations:
            with guard:
                drafts.append(self._draft(observation))
        with guard:
            self.sink.add(drafts)
            return len(drafts)
        self._ledger.forget()
        return 0

    def _draft(self, observation: Observation) -> Draft:
        settings = self._settings
        call, outlines = self._fingerprinter.call(
            observation.exchange(),
            service=settings.service,
            environment=settings.environment,
            release=settings.release,
        )
        unsent = self._ledger.unsent(outlines)
        start_ns = round((call.started or 0) * 1e9)
        draft = Draft(
            name=span.name(call),
            attributes=span.attributes(call, unsent),
            start_ns=start_ns,
            end_ns=start_ns + round((call.duration_seconds or 0) * 1e9),
            parent=observation.parent,
            failed=call.error is not None,
        )
        self._ledger.note(unsent)
        return draft
