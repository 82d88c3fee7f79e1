import pytest

from testbed.collector import Collector


@pytest.fixture
def open_collector(tmp_path):
    opened = []

    def open_collector(location=None):
        opened.append(Collector(location or tmp_path / f"{len(opened)}.db"))
        return opened[-1]

    yield open_collector
    for collector in opened:
        collector.database.close()


@pytest.fixture
def collector(open_collector):
    return open_collector()
