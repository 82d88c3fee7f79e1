"""The alerts, messages and channels that 0.1.0 stored."""

import gzip
import json
import sqlite3
from contextlib import closing

from tests.collector.alerts.support import HEALTHY, START, Site, Webhook
from tests.collector.store.make_release import RELEASES
from tests.collector.store.test_releases import as_released

FLOOR, FIRED = "e7d6711cffffa0a4", 29_833_339


def released(path):
    """Its floor alert reached the first webhook and waits for the second. Another one is over."""
    path.write_bytes(gzip.decompress((RELEASES / "0.1.0/database.sqlite.gz").read_bytes()))
    now = FIRED * 60
    with closing(sqlite3.connect(path)) as old, old:
        over = json.loads(old.execute("SELECT body FROM alert").fetchone()[0]) | {
            "rule": "avoidable_loss",
            "level": 0.2,
            "baseline": 0.01,
            "cost_per_day": 3.5,
            "recovery": {"minute": FIRED + 1, "hit_rate": 0.9},
        }
        old.execute("UPDATE alert SET announced = 1")
        row = FIRED, FIRED + 1, json.dumps(over)
        old.execute("INSERT INTO alert VALUES ('shop', 'over', 'gpt-4.1', ?, ?, 2, ?)", row)
        channels = ("JSON", now, None, None), ("JSON 2", None, now, "The connection failed.")
        old.executemany("INSERT INTO channel VALUES (?, ?, ?, ?)", channels)
        old.executemany(
            f"INSERT INTO delivery VALUES (?, ?, ?, 'as queued', 'body', {now}, 1, ?, ?)",
            [
                (FLOOR, False, "JSON", None, now),
                (FLOOR, False, "JSON 2", now, None),
                ("over", True, "JSON 2", now, None),
            ],
        )
    return path


def test_an_open_alert_reaches_each_channel_once_and_recovers(tmp_path, new_location):
    location = as_released(released(tmp_path / "released.db"), new_location())
    with Webhook() as first, Webhook() as second:
        channels = f"{first.channel} {second.channel}"
        site = Site(location, alert_channels=channels, alert_min_hit_rate="shop=0.9")
        with closing(site.database):
            site.model, site.minute, site.now = "gpt-4.1", FIRED + 100, (FIRED + 100) * 60
            site.wait()
            assert (first.titles, second.titles) == ([], ["as queued"])
            assert [c.last_error for c in site.channels()] == [None, "The connection failed."]
            site.play(10, HEALTHY)
            alerts = {alert.id: alert for alert in site.alerts(first=FIRED - START)}

    assert (first.kinds, second.kinds) == (["success"], ["failure", "success"])
    assert (alerts[FLOOR].ending, alerts["over"].ending) == ("mended", "mended")
    assert alerts[FLOOR].since.timestamp() > (FIRED - 59) * 60
    assert "from 1% to 20%" in alerts["over"].message
    assert "$3.50" in alerts["over"].message
