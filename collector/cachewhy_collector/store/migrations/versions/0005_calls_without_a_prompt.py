"""Counts the calls whose loss is unknown, because their spans lack the prompt."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    column = sa.Column("promptless_calls", sa.Integer(), nullable=False, server_default="0")
    op.add_column("traffic", column)


def downgrade() -> None:
    op.drop_column("traffic", "promptless_calls")
