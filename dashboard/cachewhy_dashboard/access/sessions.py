"""What a login earns: a cookie that lasts until it expires or is logged out of."""

import hmac
import secrets

from cachewhy_collector.store import logouts
from cachewhy_collector.store.database import Database
from cachewhy_dashboard.access.policy import Policy, Role, is_equal

COOKIE = "cachewhy_session"
SESSION_SECONDS = 14 * 24 * 3600


class Sessions:
    """Signed with the admin token, so every collector takes one and a new token ends them all."""

    def __init__(self, policy: Policy, database: Database) -> None:
        self._key, self._database = policy.tokens.get(Role.ADMIN, "").encode(), database

    def begin(self, now: float) -> str:
        return self._signed(f"{int(now) + SESSION_SECONDS}.{secrets.token_hex(16)}")

    def is_open(self, cookie: str, now: float) -> bool:
        session = cookie.rpartition(".")[0]
        if not is_equal(cookie, self._signed(session)) or _expiry(session) <= now:
            return False
        with self._database.read() as connection:
            return not logouts.has(connection, session)

    def end(self, cookie: str, now: float) -> None:
        """Takes one that is open."""
        session = cookie.rpartition(".")[0]
        with self._database.write() as connection:
            logouts.add(connection, session, _expiry(session), now)

    def _signed(self, session: str) -> str:
        message = f"session {session}".encode(errors="replace")
        return f"{session}.{hmac.digest(self._key, message, 'sha256').hex()}"


def _expiry(session: str) -> int:
    return int(session.partition(".")[0])
