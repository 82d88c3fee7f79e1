from types import SimpleNamespace

import pytest

import cachewhy
from cachewhy_collector.store.database import Database
from tests.support.collector import collector_process
from tests.support.llama import find_llama_server, llama_server
from tests.support.programs import skip_or_fail


@pytest.fixture(scope="package")
def engine():
    if not find_llama_server():
        skip_or_fail("llama-server is not installed. Put it on PATH or set LLAMA_SERVER.")
    with llama_server() as url:
        yield url


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A collector process: its URL and its database."""
    path = tmp_path_factory.mktemp("served") / "cachewhy.db"
    with collector_process(path) as url:
        database = Database(path)
        yield SimpleNamespace(url=url, database=database)
        cachewhy.uninstrument()
        database.close()
