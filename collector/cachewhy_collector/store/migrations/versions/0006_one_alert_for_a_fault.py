"""An alert is a fault with its breaches, and can be muted. A channel no longer goes by position."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

TEXT = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "mute",
        sa.Column("service", TEXT, primary_key=True),
        sa.Column("fault", TEXT, primary_key=True),
        sa.Column("alert", TEXT, nullable=False),
        sa.Column("until", sa.Double),
    )
    # Only a collector knows the URLs. It gives each channel its id when it starts.
    op.execute("ALTER TABLE channel RENAME COLUMN name TO id")
    op.add_column("channel", sa.Column("name", TEXT, nullable=False, server_default=""))
    op.add_column("channel", sa.Column("position", sa.Integer, nullable=False, server_default="0"))
    op.add_column("channel", sa.Column("last_test", sa.Double))
    op.add_column("channel", sa.Column("test_error", TEXT))
    op.execute("UPDATE channel SET name = id")
    op.add_column("delivery", sa.Column("unsent", TEXT))
    op.execute("UPDATE delivery SET unsent = 'gave_up' WHERE due IS NULL AND sent IS NULL")
    # A recovery was queued also for a channel that never had its alert.
    op.execute(
        "DELETE FROM delivery WHERE recovery AND due IS NOT NULL AND (alert, channel) NOT IN "
        "(SELECT alert, channel FROM delivery WHERE NOT recovery AND unsent IS NULL)"
    )
    op.execute("ALTER TABLE alert RENAME COLUMN model TO fault")
    rewrite_alerts(op.get_bind())


def rewrite_alerts(connection: sa.Connection) -> None:
    """Each keeps its id, by which an incident that it opened is closed."""
    first_call = sa.text("SELECT min(minute) FROM traffic WHERE service = :service AND grain = 1")
    update = sa.text(
        "UPDATE alert SET fault = :fault, body = :body WHERE service = :service AND id = :id"
    )
    for service, id, body in connection.execute(
        sa.text("SELECT service, id, body FROM alert")
    ).all():
        old = json.loads(body)
        began = connection.scalar(first_call, {"service": service}) or 0
        cost, tokens = old["cost_per_day"], old["tokens_per_day"]
        toll = {"cost": cost} if cost else {"unpriced_tokens": tokens}
        new = {"id": id, "service": service, "culprit": old["culprit"]}
        new |= {"breaches": [breach(old, began)], "per_day": toll if cost or tokens else None}
        fault = old["culprit"]["finding"][:16] if old["culprit"] else ""
        values = {"fault": fault, "body": json.dumps(new), "service": service, "id": id}
        connection.execute(update, values)


def breach(old: dict[str, Any], began: int) -> dict[str, Any]:
    is_limit, ending = old["rule"] in ("floor", "cost"), old.get("recovery")
    if ending:
        recovered = "within_limit" if is_limit else "mended"
        ending["reason"] = "quiet" if ending["hit_rate"] is None else recovered
    kept = "rule", "fired", "level", "baseline", "hit_rate", "usual_hit_rate", "proving_calls"
    return {name: old[name] for name in kept} | {
        "series": {"model": old["model"]},
        "parts": [],
        "since": min(max(old["since"], began), old["fired"]),
        "share": 0 if is_limit else old["level"],
        "usual_share": 0 if is_limit else old["baseline"],
        "judged_share": old.get("judged_share", 1),
        "ending": ending,
    }
