"""A call that cachewhy fails on is set aside, so that it holds up no other."""

import logging

from sqlalchemy.exc import SQLAlchemyError

from cachewhy.host.notices import Notices
from cachewhy.model.call import Call
from cachewhy_collector.diagnosis.verdict import Cause, Verdict

log = logging.getLogger("cachewhy")

_EVIDENCE = "cachewhy failed on this call and set it aside. The collector's log has the error."
_notices = Notices()


def set_aside(call: Call, error: Exception) -> Verdict:
    """The call then counts, and adds no tokens to any figure.

    Raises the error again if it is the database's, which is no fault of the call.
    """
    if isinstance(error, SQLAlchemyError | MemoryError):
        raise error
    kind = type(error).__name__
    if _notices.warn(kind, f"Set call {call.id} aside. Each {kind} is logged once an hour."):
        log.error("Please report this error.", exc_info=error)
    conversation = call.conversation or call.id
    return Verdict(
        cause=Cause.UNREPORTED, evidence=_EVIDENCE, conversation=conversation, set_aside=True
    )
