from types import SimpleNamespace

import pytest

import cachewhy
from cachewhy_collector.store.database import Database
from testbed.collector import collector_process


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A collector process: its URL and its database."""
    path = tmp_path_factory.mktemp("served") / "cachewhy.db"
    with collector_process(path) as url:
        database = Database(path)
        yield SimpleNamespace(url=url, database=database)
        cachewhy.uninstrument()
        database.close()
