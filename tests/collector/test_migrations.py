"""The schema, and how `cachewhy serve` opens its database and its port."""

import os
import re
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import httpx2
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, inspect
from sqlmodel import SQLModel
from typer.testing import CliRunner

import cachewhy_dashboard.app  # noqa: F401 (declares every table)
from cachewhy_collector.store.database import Database
from cachewhy_dashboard.cli import app


def keys_and_options(connection):
    """What Alembic's comparison leaves out."""
    schema = inspect(connection)
    return {
        table: (schema.get_pk_constraint(table)["constrained_columns"], *options(connection, table))
        for table in set(schema.get_table_names()) - {"alembic_version"}
    }


def options(connection, table):
    sql = connection.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = ?", (table,))
    return re.findall("AUTOINCREMENT|WITHOUT ROWID", sql.scalar())


def test_the_migrations_make_what_the_models_describe(tmp_path):
    with closing(Database(tmp_path / "calls.db")) as database, database.read() as migrated:
        assert compare_metadata(MigrationContext.configure(migrated), SQLModel.metadata) == []
        with create_engine("sqlite://").connect() as modelled:
            SQLModel.metadata.create_all(modelled)
            assert keys_and_options(migrated) == keys_and_options(modelled)


def test_serve_needs_no_configuration_and_listens_on_loopback(tmp_path):
    command = [sys.executable, "-m", "cachewhy_dashboard", "serve", "--port", "0"]
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            status = httpx2.post(f"{url}/v1/traces", json={}, timeout=60).status_code
        finally:
            process.terminate()
    assert (httpx2.URL(url).host, status) == ("127.0.0.1", 200)
    assert (tmp_path / "cachewhy" / "cachewhy.db").exists()
    assert stat.S_IMODE((tmp_path / "cachewhy").stat().st_mode) == 0o700


def refusal(*options):
    result = CliRunner().invoke(app, ["serve", *map(str, options)])
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    return result.stderr


def test_a_taken_port_gets_one_sentence(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is taken" in refusal("--port", port, "--database", tmp_path / "new.db")


@pytest.mark.parametrize("name", ["notes.txt", "notes.txt/calls.db", "."])
def test_a_path_that_is_no_database_gets_one_sentence(tmp_path, name):
    notes = tmp_path / "notes.txt"
    notes.write_text("Not a database. " * 20)
    sentence = refusal("--port", 0, "--database", tmp_path / name)
    assert sentence.startswith(f"Cannot open the database {tmp_path / name}: ")
    assert notes.read_text() == "Not a database. " * 20


def test_a_database_from_a_later_version_gets_one_sentence(tmp_path):
    Database(path := tmp_path / "calls.db").close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "is from a newer cachewhy" in refusal("--port", 0, "--database", path)
