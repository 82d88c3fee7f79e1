"""`cachewhy copy`, into each kind of database."""

import random
from contextlib import closing

import pytest
from sqlalchemy import select
from sqlmodel import SQLModel
from typer.testing import CliRunner

from cachewhy_cli.commands import app
from cachewhy_collector.store.database import Database
from testbed.collector import Collector, results, spans_of
from testbed.postgres import PASSWORD
from testbed.scenarios.scene import Scene
from testbed.traffic.targets import OPENAI


@pytest.fixture
def spans():
    scene = Scene(random.Random(0), OPENAI, "markdown")
    chat = scene.chat(head_tokens=4500)
    chat.title = str
    for _ in range(6):
        chat.show("Tasks", [f"- {scene.writer.phrase()}"], at=2)
        scene.send(chat.step())
    return spans_of(scene.records)


@pytest.fixture
def old(tmp_path, spans):
    """Its last call still waits for a diagnosis."""
    collector = Collector(tmp_path / "old.db")
    collector.send(spans[:3])
    collector.settle().send(spans[3:4])
    with closing(collector.database):
        yield collector


def copy(old, target):
    return CliRunner().invoke(app, ["copy", str(target), "--database", str(old.path)])


def contents(database):
    tables = SQLModel.metadata.sorted_tables
    with database.read() as connection:
        return {table.name: set(connection.execute(select(table))) for table in tables}


def test_a_collector_goes_on_in_the_copy_as_it_would_have(old, spans, new_location):
    done = copy(old, target := new_location())
    assert (done.exit_code, done.stdout[:14]) == (0, "Copied 4 calls")
    assert PASSWORD not in done.output
    new = Collector(target)
    with closing(new.database):
        assert contents(new.database) == contents(old.database)
        for collector in (old, new):
            collector.send(spans[4:])
            collector.settle()
        assert results(new.database) == results(old.database)
        assert [finding.calls for finding in new.findings()] == [5]


def test_a_target_with_calls_is_left_alone(old):
    before = contents(old.database)
    done = copy(old, old.path)
    assert (done.exit_code, contents(old.database)) == (2, before)
    assert done.stderr.endswith("has calls already: copy to an empty database.\n")


def test_a_new_file_is_for_its_owner_alone(tmp_path):
    with closing(Database(tmp_path / "new.db")) as database:
        assert database.claim("alerts")
        assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("new.db*")} == {0o600}
