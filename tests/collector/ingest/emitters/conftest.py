import pytest


@pytest.fixture
def collector(sqlite_collector):
    return sqlite_collector
