import pytest

from testbed.collector import Collector


@pytest.fixture
def open_collector(caplog):
    """Closes what it opened. A failure that a collector absorbed fails the test."""
    opened = []

    def open_collector(location):
        opened.append(Collector(location))
        return opened[-1]

    yield open_collector
    for collector in opened:
        collector.database.close()
    assert [record.exc_info for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
def collector(open_collector, new_location):
    return open_collector(new_location())


@pytest.fixture
def sqlite_collector(open_collector, tmp_path):
    return open_collector(tmp_path / "calls.db")
