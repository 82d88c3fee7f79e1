"""Splits the tokens that were neither read nor lost, and flags the calls that were set aside."""

import msgspec
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TOKENS = ("new_tokens", "excused_tokens", "unjudged_tokens")
CALLS = ("unknown_calls", "hidden_calls")
SET_ASIDE = "cachewhy failed on this call and set it aside. The collector's log has the error."


def upgrade() -> None:
    for names, kind in ((TOKENS, sa.BigInteger), (CALLS, sa.Integer)):
        for name in names:
            op.add_column("traffic", sa.Column(name, kind, nullable=False, server_default="0"))
    # Nobody measured how much of the rest was sent before, so it is neither new nor excused.
    op.execute(
        "UPDATE traffic SET unjudged_tokens = prompt_tokens - read_tokens - lost_tokens, "
        "unknown_calls = promptless_calls"
    )
    flag_verdicts(op.get_bind())


def flag_verdicts(connection: sa.Connection) -> None:
    """Only their sentence told them apart. A verdict is an array, which had 11 fields."""
    aside = sa.text(
        "SELECT service, call_id, body FROM aside JOIN verdict USING (service, call_id)"
    )
    update = sa.text("UPDATE verdict SET body = :body WHERE service = :service AND call_id = :id")
    for service, id, body in connection.execute(aside).all():
        fields = msgspec.msgpack.decode(body)
        if fields[1] == SET_ASIDE:
            flagged = msgspec.msgpack.encode([*fields[:11], [], None, True])
            connection.execute(update, {"body": flagged, "service": service, "id": id})
