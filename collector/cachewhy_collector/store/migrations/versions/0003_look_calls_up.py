"""Keeps the diagnosis's keys in the store, and marks calls for it one by one."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

TEXT = sa.String().with_variant(sa.String(collation="C"), "postgresql")
DAY_SECONDS = 86_400
OUTDATED, UNFILED = 1, 2
MARK = sa.text(
    "INSERT INTO pending SELECT service, :reason, id, 0, 0 FROM call "
    "WHERE service = :service AND id >= :start AND id < :stop ON CONFLICT DO NOTHING"
)


def upgrade() -> None:
    op.drop_table("awaited")
    create("awaited", {"service": TEXT, "hash": sa.BigInteger, "call_id": TEXT})
    create(
        "pending",
        {"service": TEXT, "reason": sa.Integer, "call_id": TEXT, "mark": sa.BigInteger},
        shard=sa.Integer,
    )
    create(
        "lookup_key",
        {"service": TEXT, "day": sa.Integer, "hash": sa.BigInteger}
        | {"role": sa.Integer, "slot": sa.Integer, "turn": sa.BigInteger},
        since=sa.BigInteger,
        body=sa.LargeBinary,
    )
    create("filing", {"service": TEXT, "call_id": TEXT}, False, findings=TEXT, body=sa.LargeBinary)
    create("seat", {"number": sa.Integer}, False, beat=sa.BigInteger)
    create(
        "result",
        {"response": sa.BigInteger, "id": TEXT},
        False,
        service=TEXT,
        arrived=sa.Integer,
        body=sa.LargeBinary,
    )
    for table, flag in (("day", "forgotten"), ("piece", "brief")):
        op.add_column(table, sa.Column(flag, sa.Boolean, nullable=False, server_default=sa.false()))
    op.drop_index("piece_by_use", "piece")
    op.create_index("piece_by_use", "piece", ["service", "brief", "used"])
    mark_calls(op.get_bind())
    op.drop_table("dirty")


def create(name: str, key: dict[str, Any], clustered: bool = True, **others: Any) -> None:
    op.create_table(
        name,
        *(sa.Column(n, kind, primary_key=True, autoincrement=False) for n, kind in key.items()),
        *(sa.Column(n, kind, nullable=False) for n, kind in others.items()),
        sqlite_with_rowid=not clustered,
    )


def mark_calls(connection: sa.Connection) -> None:
    """The last two days' calls get keys and keep their verdicts, unless those were due anyway."""

    def mark(service: str, reason: int, start: int, stop: int) -> None:
        ids = {name: f"{s * 10**6:014x}" for name, s in (("start", start), ("stop", stop))}
        connection.execute(MARK, {"service": service, "reason": reason} | ids)

    forget = sa.text("UPDATE day SET forgotten = true WHERE service = :service AND day < :day")
    last_days = sa.text("SELECT service, max(day) FROM day GROUP BY service")
    for service, day in connection.execute(last_days).all():
        mark(service, UNFILED, (day - 1) * DAY_SECONDS, (day + 1) * DAY_SECONDS)
        connection.execute(forget, {"service": service, "day": day - 1})
    dirty = sa.text('SELECT service, min(second), max("until") FROM dirty GROUP BY service')
    for service, second, until in connection.execute(dirty).all():
        mark(service, OUTDATED, second, (until + 1) * 60)
