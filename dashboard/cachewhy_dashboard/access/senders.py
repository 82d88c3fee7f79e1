"""Decides who may send spans, over either protocol, and logs who may not."""

from collections.abc import Mapping

from cachewhy.host.notices import Notices
from cachewhy_collector.ingest.refusal import Refusal
from cachewhy_dashboard.access.policy import BEHIND_PROXY, INGEST_TOKEN, Policy, Role

_QUIET_SECONDS = 60


class Senders:
    """One for each protocol, so that the refusals on one never hide those on the other."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._notices = Notices(_QUIET_SECONDS)

    def admit(self, headers: Mapping[str, str], sender: str) -> None:
        """Raises Refusal if these headers do not let it in."""
        if self._policy.refuses_proxy(headers):
            self._log(sender, "it came through a proxy, and no tokens are set")
            raise Refusal(403, BEHIND_PROXY)
        role = self._policy.bearer(headers)
        if self._policy.tokens and role is not Role.INGEST:
            self._log(sender, _fault(role, headers))
            raise Refusal(403 if role else 401, Role.INGEST.needed)

    def _log(self, sender: str, reason: str) -> None:
        self._notices.warn(reason, f"Refused spans from {sender}: {reason}.")


def _fault(role: Role | None, headers: Mapping[str, str]) -> str:
    if role:
        return f"it sent the {role} token in place of {INGEST_TOKEN}"
    return f"its token is not {INGEST_TOKEN}" if "authorization" in headers else "it sent no token"
