"""The schema, and how `cachewhy serve` opens its database and its port."""

import os
import re
import socket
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
from cachewhy_cli.commands import app
from cachewhy_collector.store.database import Database
from testbed.postgres import PASSWORD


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
    command = [sys.executable, "-m", "cachewhy_cli", "serve", "--port", "0"]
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


def test_a_database_from_a_later_version_is_refused_untouched(collector):
    with collector.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        connection.exec_driver_sql("DROP TABLE channel")
    sentence = refusal("--port", 0, "--database", collector.path)
    with collector.database.read() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("9999",)]
        assert not inspect(connection).has_table("channel")
    assert "is from a newer cachewhy" in sentence
    assert PASSWORD not in sentence


def test_postgres_has_the_same_tables_and_sorts_all_text_by_its_bytes(postgres, open_collector):
    with open_collector(postgres.new_database()).database.read() as migrated:
        context = MigrationContext.configure(migrated, opts={"compare_type": False})
        assert compare_metadata(context, SQLModel.metadata) == []
        collations = migrated.exec_driver_sql(
            "SELECT DISTINCT collation_name FROM information_schema.columns "
            "WHERE table_schema = 'public' AND data_type IN ('character varying', 'text') "
            "AND table_name != 'alembic_version'"
        )
        assert collations.all() == [("C",)]


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("postgresql://me:hunter2@{}/calls", "Cannot open the database postgresql://me@127.0.0.1"),
        ("postgres://me@{}/calls?password=hunter2", "Cannot open the database"),
        ("postgresql://me:a@hunter2@{}/calls", "Percent-encode"),
        ("postgresql://me:hunter2", "must be a file or a URL"),
        ("postgresql:/me:hunter2@{}/calls", "must be a file or a URL"),
        ("mysql://me:hunter2@{}/calls", "must be a file or a URL"),
        ("host={} password=hunter2", "must be a file or a URL"),
    ],
)
def test_a_url_that_does_not_work_gets_one_sentence_without_its_password(url, advice, nowhere):
    sentence = refusal("--port", 0, "--database", url.format(nowhere.removeprefix("http://")))
    assert advice in sentence
    assert "hunter2" not in sentence
