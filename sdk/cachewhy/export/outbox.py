"""Keeps spans until the collector has dealt with them, and says in the log why it has not."""

from collections import deque
from collections.abc import Mapping, Sequence
from time import monotonic

from cachewhy.export.answer import Answer, Outcome
from cachewhy.export.sender import Sender, batches
from cachewhy.export.sink import Draft
from cachewhy.host.notices import Notices
from cachewhy.settings import Settings

MAX_WAITING_BYTES = 16 * 2**20
MAX_PAUSE_SECONDS = 30.0
TIMEOUT_SECONDS = 10.0
_PROBLEMS = {
    Outcome.UNREACHABLE: "cannot be reached ({}): start `cachewhy serve` or fix CACHEWHY_ENDPOINT.",
    Outcome.BUSY: "is busy ({}). Calls are kept and sent again.",
    Outcome.UNAUTHORIZED: "refused the token ({}), so calls are lost. Check CACHEWHY_TOKEN.",
    Outcome.REFUSED: "refused some calls ({}). Check CACHEWHY_ENDPOINT and its log.",
}
_UNTRUSTED = (
    "cannot be reached ({}): renew its certificate, or name its authority's file in SSL_CERT_FILE."
)


class Outbox:
    def __init__(self, settings: Settings, resource: Mapping[str, str], notices: Notices) -> None:
        self.taken = self.lost = 0
        self.full = False
        self._endpoint = settings.endpoint
        self._notices = notices
        self._sender = Sender(settings, resource, TIMEOUT_SECONDS)
        self._waiting: deque[Draft] = deque()
        self._waiting_bytes = 0
        self._accepted = True
        self._pause_seconds = 0.0
        self._due = 0.0

    def add(self, drafts: Sequence[Draft]) -> None:
        # The newest spans give way, because the older ones carry the outlines that they rely on.
        if self.full:
            self.lost += len(drafts)
            return
        self._waiting.extend(drafts)
        self._hold(sum(draft.size_bytes for draft in drafts))

    def deliver(self, *, now: bool) -> bool:
        while self._waiting and (now or monotonic() >= self._due):
            batch = next(batches(self._waiting))
            answer = self._sender.send(batch)
            self._warn(answer)
            if answer.outcome in (Outcome.UNREACHABLE, Outcome.BUSY):
                self._pause_seconds = min(2 * self._pause_seconds or 1, MAX_PAUSE_SECONDS)
                self._due = monotonic() + self._pause_seconds
                break
            self._settle(len(batch), answer)
        return self._accepted and not self._waiting

    def _settle(self, count: int, answer: Answer) -> None:
        taken = max(0, count - answer.rejected) if answer.outcome is Outcome.TAKEN else 0
        self.taken += taken
        self.lost += count - taken
        self._accepted = taken == count
        self._hold(-sum(self._waiting.popleft().size_bytes for _ in range(count)))
        self._pause_seconds = self._due = 0.0

    def _hold(self, size: int) -> None:
        self._waiting_bytes += size
        self.full = self._waiting_bytes >= MAX_WAITING_BYTES

    def _warn(self, answer: Answer) -> None:
        problem = _PROBLEMS.get(Outcome.REFUSED if answer.rejected else answer.outcome)
        if "CERTIFICATE_VERIFY_FAILED" in answer.detail:
            problem = _UNTRUSTED
        if problem:
            # Each problem is a topic of its own, so that none hides behind an earlier one.
            message = f"cachewhy's collector at {self._endpoint} {problem.format(answer.detail)}"
            self._notices.warn(problem, message)
