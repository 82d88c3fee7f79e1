"""Citus spreads a PostgreSQL database over several servers.

A table with `info={"distributed_by": column}` is sharded by that column. Every server has a copy
of each other table.
"""

from sqlalchemy import Connection, func, select, text
from sqlmodel import SQLModel

from cachewhy_collector.alerts import tables as _  # noqa: F401 (Declares the alerts' tables.)

# Every shard gets the whole list of keys that a query looks for, so each one adds work.
_SHARDS = 8
_INSTALLED = text("SELECT count(*) FROM pg_extension WHERE extname = 'citus'")
# Citus may list a table that is still only the coordinator's, as replicated by streaming.
_DONE = text(
    "SELECT relname FROM pg_dist_partition JOIN pg_class ON oid = logicalrelid "
    "WHERE pg_table_is_visible(oid) AND (partmethod != 'n' OR repmodel = 't')"
)
# Citus commits on one server after another, and takes its snapshots likewise. Two locks keep the
# two apart. The first is the coordinator's alone. The second reaches every worker, which begins its
# snapshot there, and after a crash it stays with a commit that is not yet finished.
BEFORE_COMMIT = "LOCK alembic_version IN ROW EXCLUSIVE MODE; LOCK barrier IN ROW EXCLUSIVE MODE"
# A commit frees its locks one by one, so this waits for both on the coordinator.
SNAPSHOT = """
    SAVEPOINT apart;
    LOCK alembic_version IN SHARE MODE;
    SET citus.enable_ddl_propagation = off;
    LOCK barrier IN SHARE MODE;
    SET citus.enable_ddl_propagation = on;
    LOCK barrier IN SHARE MODE NOWAIT;
    SELECT;
    ROLLBACK TO apart;
    RELEASE apart
"""


def is_installed(connection: Connection) -> bool:
    return bool(connection.scalar(_INSTALLED))


def distribute(connection: Connection) -> None:
    """Moves the tables that are still on the coordinator."""
    done = set(connection.scalars(_DONE))
    connection.exec_driver_sql(f"SET LOCAL citus.shard_count = {_SHARDS}")
    if "barrier" not in done:
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS barrier ()")
        connection.execute(select(func.create_reference_table("barrier")))
    for table in SQLModel.metadata.sorted_tables:
        if table.name in done:
            continue
        name = f'"{table.name}"'
        if column := table.info.get("distributed_by"):
            connection.execute(select(func.create_distributed_table(name, column)))
        else:
            connection.execute(select(func.create_reference_table(name)))
        connection.execute(select(func.truncate_local_data_after_distributing_table(name)))
