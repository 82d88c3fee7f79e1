"""Here every fixture that gives PostgreSQL gives Citus. `make test-citus` runs these tests."""

import pytest

from testbed.citus import citus_cluster, has_citus
from tests.collector.conftest import collector, open_collector, sqlite_collector  # noqa: F401


@pytest.fixture(scope="session")
def shared_postgres():
    if not has_citus():
        pytest.skip("The Citus extension is not installed in PostgreSQL.")
    with citus_cluster("-c fsync=off -c citus.shard_count=4") as cluster:
        yield cluster


@pytest.fixture
def new_location(postgres):
    return postgres.new_database
