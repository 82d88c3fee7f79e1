"""Sums by agent and by tag, with their spend. Older sums belong to no agent, and are unpriced."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

TEXT = sa.String().with_variant(sa.String(collation="C"), "postgresql")
ORIGIN = {"service": TEXT, "grain": sa.Integer, "minute": sa.Integer} | dict.fromkeys(
    ("environment", "model", "release", "agent"), TEXT
)
CALLS = ("missed", "unknown", "promptless", "hidden")
TOKENS = (
    "prompt", "read", "write", "new", "excused", "lost", "unjudged", "uncounted", "unpriced",
    "priced",
)  # fmt: skip
SUMS = {
    "calls": sa.Integer,
    **{f"{name}_calls": sa.Integer for name in CALLS},
    **{f"{name}_tokens": sa.BigInteger for name in TOKENS},
    **dict.fromkeys(("cost", "spend", "saved", "write_cost"), sa.Double),
}
LOSS = {
    **dict.fromkeys(("cause", "detail", "latest"), TEXT),
    **dict.fromkeys(("calls", "estimated"), sa.Integer),
    **dict.fromkeys(("lost_tokens", "unpriced_tokens"), sa.BigInteger),
    **dict.fromkeys(("cost", "first_seen", "last_seen"), sa.Double),
}


def upgrade() -> None:
    key = ORIGIN | {"cause": TEXT, "continues": sa.Boolean}
    remake("traffic", key, SUMS | {"first_minute": sa.Integer}, clustered=True)
    op.execute("UPDATE traffic SET missed_calls = calls WHERE lost_tokens > 0")
    remake("loss", ORIGIN | {"finding": TEXT, "vote": TEXT}, LOSS, clustered=False)
    op.create_index("loss_by_finding", "loss", ["finding", "grain", "minute"])
    create("tag", ORIGIN | {"tag": TEXT, "value": TEXT}, SUMS, clustered=True)
    others = {"first_minute": sa.Integer, "used": sa.Integer, "sketch": sa.LargeBinary}
    create("agent", {"service": TEXT, "agent": TEXT}, others, clustered=False)
    op.add_column("verdict", sa.Column("agent", sa.BigInteger, nullable=False, server_default="0"))
    op.create_index("verdict_by_agent", "verdict", ["service", "agent", "call_id"])
    # Reviews are derived, and are worked out again in their new form.
    op.execute(sa.text("UPDATE review SET stale = true, body = :empty").bindparams(empty=b""))


def create(name: str, key: dict[str, Any], others: dict[str, Any], *, clustered: bool) -> None:
    op.create_table(
        name,
        *(sa.Column(n, kind, primary_key=True, autoincrement=False) for n, kind in key.items()),
        *(sa.Column(n, kind, nullable=False) for n, kind in others.items()),
        sqlite_with_rowid=not clustered,
    )


def remake(name: str, key: dict[str, Any], others: dict[str, Any], *, clustered: bool) -> None:
    """SQLite cannot change a key in place."""
    had = {column["name"] for column in sa.inspect(op.get_bind()).get_columns(name)}
    op.execute(f"CREATE TABLE copied AS SELECT * FROM {name}")
    op.drop_table(name)
    create(name, key, others, clustered=clustered)
    values = {f'"{n}"': f'"{n}"' if n in had else "''" if n in key else "0" for n in key | others}
    op.execute(
        f"INSERT INTO {name} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM copied"
    )
    op.drop_table("copied")
