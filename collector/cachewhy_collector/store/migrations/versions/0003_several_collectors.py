"""What several collectors, limits and retention need."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# A language's collation would misplace ids, and make the wrong example the greatest.
_TEXT = sa.String().with_variant(sa.String(collation="C"), "postgresql")
_EARLIER = (
    "alert awaited call channel delivery dirty evaluated loss mark piece review traffic verdict"
)


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        _adapt_to_postgres()
    _create_tables()
    today = int(time.time() // 86_400)
    op.add_column("piece", _integer("used", server_default=str(today)))
    op.create_index("piece_by_use", "piece", ["service", "used"])
    op.add_column("review", sa.Column("changes", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column(
        "review", sa.Column("failed", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.execute("INSERT INTO service SELECT DISTINCT service, 0 FROM call")
    op.execute(
        f"INSERT INTO day SELECT DISTINCT service, minute / 1440, {today}, {today}, 'open' FROM "
        "(SELECT service, minute FROM traffic UNION SELECT service, minute FROM dirty) AS minutes"
    )


def _adapt_to_postgres() -> None:
    schema = sa.inspect(op.get_bind())
    for table in _EARLIER.split():
        for column in schema.get_columns(table):
            if isinstance(column["type"], sa.String):
                op.alter_column(table, column["name"], type_=_TEXT)
    op.alter_column("dirty", "id", type_=sa.BigInteger)
    op.execute("ALTER SEQUENCE dirty_id_seq AS bigint")


def _create_tables() -> None:
    op.create_table("service", _key("service"), sa.Column("turn", sa.BigInteger, nullable=False))
    op.create_table("model", _key("service"), _key("model"), _integer("used"))
    op.create_table(
        "day",
        _key("service"),
        _integer("day", primary_key=True),
        _integer("first_arrival"),
        _integer("last_arrival"),
        sa.Column("state", _TEXT, nullable=False),
    )
    op.create_table("aside", _key("service"), _integer("minute", primary_key=True), _key("call_id"))
    op.create_table(
        "dropped",
        _key("service"),
        _key("sender"),
        _integer("total", primary_key=True),
        _integer("minute"),
    )


def _key(name: str) -> sa.Column[str]:
    return sa.Column(name, _TEXT, primary_key=True)


def _integer(
    name: str, primary_key: bool = False, server_default: str | None = None
) -> sa.Column[int]:
    return sa.Column(
        name, sa.Integer, nullable=False, primary_key=primary_key, server_default=server_default
    )
