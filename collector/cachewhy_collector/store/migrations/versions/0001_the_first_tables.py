"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# A language's collation would misplace ids, and make the wrong example the greatest.
TEXT = sa.String().with_variant(sa.String(collation="C"), "postgresql")
SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "service",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("turn", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "model",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("model", TEXT, primary_key=True),
        sa.Column("used", sa.Integer, nullable=False),
    )
    op.create_table(
        "day",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("first_arrival", sa.Integer, nullable=False),
        sa.Column("last_arrival", sa.Integer, nullable=False),
        sa.Column("state", TEXT, nullable=False),
    )
    op.create_table(
        "call",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("id", TEXT, primary_key=True),
        sa.Column("trace", sa.BigInteger),
        sa.Column("response", sa.BigInteger),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_index("call_by_response", "call", ["response"])
    op.create_index("call_by_trace", "call", ["trace"])
    op.create_table(
        "piece",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("hash", sa.BigInteger, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("used", sa.Integer, nullable=False),
    )
    op.create_index("piece_by_use", "piece", ["service", "used"])
    op.create_table(
        "dirty",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("service", TEXT, nullable=False),
        sa.Column("second", sa.BigInteger, nullable=False),
        sa.Column("until", sa.Integer, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "awaited",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("hash", sa.BigInteger, primary_key=True),
        sa.Column("minute", sa.Integer, primary_key=True),
    )
    op.create_table(
        "verdict",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("call_id", TEXT, primary_key=True),
        sa.Column("conversation", sa.BigInteger, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("verdict_by_conversation", "verdict", ["service", "conversation"])
    op.create_table(
        "traffic",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("grain", sa.Integer, primary_key=True),
        sa.Column("minute", sa.Integer, primary_key=True),
        sa.Column("environment", TEXT, primary_key=True),
        sa.Column("model", TEXT, primary_key=True),
        sa.Column("release", TEXT, primary_key=True),
        sa.Column("cause", TEXT, primary_key=True),
        sa.Column("continues", sa.Boolean, primary_key=True),
        sa.Column("first_minute", sa.Integer, nullable=False),
        sa.Column("calls", sa.Integer, nullable=False),
        sa.Column("prompt_tokens", sa.BigInteger, nullable=False),
        sa.Column("read_tokens", sa.BigInteger, nullable=False),
        sa.Column("write_tokens", sa.BigInteger, nullable=False),
        sa.Column("lost_tokens", sa.BigInteger, nullable=False),
        sa.Column("unpriced_tokens", sa.BigInteger, nullable=False),
        sa.Column("cost", sa.Double, nullable=False),
        sa.Column("promptless_calls", sa.Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "loss",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("grain", sa.Integer, primary_key=True),
        sa.Column("minute", sa.Integer, primary_key=True),
        sa.Column("environment", TEXT, primary_key=True),
        sa.Column("model", TEXT, primary_key=True),
        sa.Column("release", TEXT, primary_key=True),
        sa.Column("finding", TEXT, primary_key=True),
        sa.Column("vote", TEXT, primary_key=True),
        sa.Column("cause", TEXT, nullable=False),
        sa.Column("calls", sa.Integer, nullable=False),
        sa.Column("lost_tokens", sa.BigInteger, nullable=False),
        sa.Column("unpriced_tokens", sa.BigInteger, nullable=False),
        sa.Column("cost", sa.Double, nullable=False),
        sa.Column("estimated", sa.Integer, nullable=False),
        sa.Column("detail", TEXT, nullable=False),
        sa.Column("first_seen", sa.Double, nullable=False),
        sa.Column("last_seen", sa.Double, nullable=False),
        sa.Column("latest", TEXT, nullable=False),
    )
    op.create_index("loss_by_finding", "loss", ["finding", "grain", "minute"])
    op.create_table(
        "aside",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("minute", sa.Integer, primary_key=True),
        sa.Column("call_id", TEXT, primary_key=True),
    )
    op.create_table(
        "dropped",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("sender", TEXT, primary_key=True),
        sa.Column("total", sa.Integer, primary_key=True),
        sa.Column("minute", sa.Integer, nullable=False),
    )
    op.create_table(
        "choice",
        sa.Column("finding", TEXT, primary_key=True),
        sa.Column("service", TEXT, nullable=False),
        sa.Column("ignored", sa.Boolean, nullable=False),
        sa.Column("fix_class", TEXT),
    )
    op.create_table(
        "review",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("stale", sa.Boolean, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("changes", sa.BigInteger, nullable=False),
        sa.Column("failed", sa.Boolean, nullable=False),
    )
    op.create_table(
        "hash_key",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("secret", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "alert",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("id", TEXT, primary_key=True),
        sa.Column("model", TEXT, nullable=False),
        sa.Column("fired", sa.Integer, nullable=False),
        sa.Column("recovered", sa.Integer),
        sa.Column("announced", sa.Integer, nullable=False),
        sa.Column("body", TEXT, nullable=False),
    )
    op.create_table(
        "evaluated",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("hour", sa.Integer, primary_key=True),
        sa.Column("calls", sa.Integer, nullable=False),
        sa.Column("lost_tokens", sa.BigInteger, nullable=False),
        sa.Column("blames", sa.Integer, nullable=False),
    )
    op.create_table(
        "delivery",
        sa.Column("alert", TEXT, primary_key=True),
        sa.Column("recovery", sa.Boolean, primary_key=True),
        sa.Column("channel", TEXT, primary_key=True),
        sa.Column("title", TEXT, nullable=False),
        sa.Column("body", TEXT, nullable=False),
        sa.Column("queued", sa.Double, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due", sa.Double),
        sa.Column("sent", sa.Double),
    )
    op.create_index("delivery_by_due", "delivery", ["due"])
    op.create_table(
        "channel",
        sa.Column("name", TEXT, primary_key=True),
        sa.Column("last_success", sa.Double),
        sa.Column("last_failure", sa.Double),
        sa.Column("last_error", TEXT),
    )
