"""Sums each conversation, and remembers the sessions that were logged out of."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

TEXT = sa.String().with_variant(sa.String(collation="C"), "postgresql")
COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("first_second", "last_second", "lost_tokens", "stale"), sa.BigInteger),
    "cost": sa.Double,
    "origins": TEXT,
    "body": sa.LargeBinary,
}
INDEXES = {
    "conversation_by_time": ["last_second", "first_second", "cost", "lost_tokens", "origins"],
    "conversation_by_loss": ["cost", "lost_tokens", "last_second", "first_second", "origins"],
}
# Sums need prices, so the worker makes them.
MARK = sa.text(
    f"INSERT INTO conversation (digest, service, {', '.join(COLUMNS)}) "
    "SELECT conversation, service, 0, 0, 0, 1, 0, '', :empty FROM verdict "
    "GROUP BY service, conversation"
)


def upgrade() -> None:
    op.create_table(
        "conversation",
        sa.Column("digest", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("service", TEXT, primary_key=True),
        *(sa.Column(name, kind, nullable=False) for name, kind in COLUMNS.items()),
        sqlite_with_rowid=False,
    )
    op.execute(MARK.bindparams(empty=b""))
    for name, columns in INDEXES.items():
        op.create_index(name, "conversation", columns)
    stale = sa.text("stale > 0")
    op.create_index(
        "conversation_stale", "conversation", ["stale"], sqlite_where=stale, postgresql_where=stale
    )
    op.create_table(
        "logout",
        sa.Column("session", TEXT, primary_key=True),
        sa.Column("expires", sa.BigInteger, nullable=False),
    )
