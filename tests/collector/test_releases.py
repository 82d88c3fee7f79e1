"""Every version reads the databases and the spans of those before it."""

import gzip
import json

import pytest
from fastapi.testclient import TestClient

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_dashboard.app import create_app
from tests.collector.make_release import RELEASES, summary

pytestmark = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda r: r.name)


def test_its_spans_are_understood(release, collector):
    response = collector.post((release / "spans.pb.gz").read_bytes(), content_encoding="gzip")
    assert (response.status_code, response.content) == (200, b"")
    assert summary(collector.settle()) == json.loads((release / "summary.json").read_text())


def test_its_database_is_upgraded_and_shown(release, open_collector, tmp_path):
    path = tmp_path / "calls.db"
    path.write_bytes(gzip.decompress((release / "database.sqlite.gz").read_bytes()))
    collector = open_collector(path)
    assert summary(collector) == json.loads((release / "summary.json").read_text())

    client = TestClient(create_app(collector.database, Rules()), base_url="http://127.0.0.1")
    finding, call = collector.findings()[0].id, collector.calls()[-1].call.id
    for page in ("/", "/plan", "/sources", "/alerts", f"/findings/{finding}", f"/calls/{call}"):
        client.get(page, params={"range": "all"}).raise_for_status()
    assert client.get("/api/alerts?range=all").json()["alerts"]
