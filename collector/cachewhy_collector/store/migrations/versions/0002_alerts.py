"""Alerts and their delivery."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "alert",
        sa.Column("service", sa.String(), primary_key=True),
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("fired", sa.Integer(), nullable=False),
        sa.Column("recovered", sa.Integer()),
        sa.Column("announced", sa.Integer(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
    )
    op.create_table(
        "evaluated",
        sa.Column("service", sa.String(), primary_key=True),
        sa.Column("hour", sa.Integer(), primary_key=True),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("lost_tokens", sa.BigInteger(), nullable=False),
        sa.Column("blames", sa.Integer(), nullable=False),
    )
    op.create_table(
        "delivery",
        sa.Column("alert", sa.String(), primary_key=True),
        sa.Column("recovery", sa.Boolean(), primary_key=True),
        sa.Column("channel", sa.String(), primary_key=True),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.Column("queued", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due", sa.Double()),
        sa.Column("sent", sa.Double()),
    )
    op.create_index("delivery_by_due", "delivery", ["due"])
    op.create_table(
        "channel",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("last_success", sa.Double()),
        sa.Column("last_failure", sa.Double()),
        sa.Column("last_error", sa.String()),
    )


def downgrade() -> None:
    for name in ("channel", "delivery", "evaluated", "alert"):
        op.drop_table(name)
