"""Sums stale conversations anew: after an upgrade, and when calls have left them or expired."""

from collections import defaultdict
from time import monotonic

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.store import services
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.sums import conversations
from cachewhy_collector.store.sums.conversations import StoredSums, Whole

# New calls wait meanwhile.
_MOST_CONVERSATIONS, _LONGEST_SECONDS = 1000, 0.25


def renew_some(database: Database, rules: Rules) -> bool:
    """Tells if there were any."""
    began, made = monotonic(), defaultdict[str, list[tuple[StoredSums, Whole]]](list)
    with database.read() as connection:
        for seen in conversations.stale(connection, _MOST_CONVERSATIONS):
            whole = conversations.summed(connection, seen.service, seen.digest, rules)
            made[seen.service].append((seen, whole))
            if monotonic() - began > _LONGEST_SECONDS:
                break
    for service, own in made.items():
        with database.write() as connection:
            services.take_turn(connection, service)
            conversations.renew(connection, service, own)
    return bool(made)
