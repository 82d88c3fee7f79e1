"""A call that cachewhy fails on is set aside, so that it holds up no other."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from cachewhy.call import Call
from cachewhy.notices import Notices
from cachewhy_collector.diagnosis.verdict import Cause, Verdict

log = logging.getLogger("cachewhy")

_EVIDENCE = "cachewhy failed on this call and set it aside. The collector's log has the error."
_notices = Notices()


def verdict_for(call: Call) -> Verdict:
    """Counts as a call, and adds no tokens to any figure."""
    conversation = call.conversation or call.id
    return Verdict(cause=Cause.UNREPORTED, evidence=_EVIDENCE, conversation=conversation)


def is_set_aside(verdict: Verdict) -> bool:
    return verdict.evidence == _EVIDENCE


@contextmanager
def on_failure(call: Call) -> Iterator[None]:
    """Absorbs a failure, unless it is the database's, which is no fault of the call."""
    try:
        yield
    except (SQLAlchemyError, MemoryError):
        raise
    except Exception as error:
        # Replays meet the same call again and again.
        kind = type(error).__name__
        if _notices.warn(kind, f"Set call {call.id} aside. Each {kind} is logged once an hour."):
            log.exception("Please report this error.")
