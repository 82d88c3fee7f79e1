"""Records what this release sends and stores, for `test_releases.py` in every later one.

Run it once for each release, and never again for an old one:
python -m tests.collector.store.make_release
"""

import gzip
import json
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from cachewhy.model.outline import Capture
from cachewhy_collector.alerts.alerter import Alerter
from cachewhy_collector.alerts.settings import AlertSettings
from cachewhy_collector.store.advice import reviews
from cachewhy_collector.store.engines.sqlite import back_up
from testbed.collector import Collector
from tests.collector.spans import STARTED, drifting, good_span, protobuf

RELEASES = Path(__file__).with_name("releases")
SERVICES = ("shop", "hashes", "text")


def summary(collector):
    """What no later version has a reason to see differently."""
    calls = [stored for service in SERVICES for stored in collector.calls(service)]
    return {
        "calls": [
            f"{c.call.service} {c.call.prompt.kinds} {c.call.usage.prompt_tokens} {c.verdict.cause}"
            for c in calls
        ],
        "findings": sorted(f"{f.service} {f.cause} {f.calls}" for f in collector.findings()),
    }


def main():
    folder = RELEASES / version("cachewhy")
    folder.mkdir(parents=True)
    spans = [
        *drifting(40),
        *drifting(3, service="hashes", capture=Capture.HASHES),
        *drifting(3, service="text", capture=Capture.TEXT),
        good_span(started=STARTED - 60, sender="a process", dropped_calls=2),
    ]
    with TemporaryDirectory() as scratch:
        collector = Collector(Path(scratch, "calls.db"))
        collector.send(spans)
        with collector.settle().database.write() as connection:
            reviews.set_class(connection, collector.findings()[0], "A")
        settings = AlertSettings.model_construct(alert_min_hit_rate={"shop": 0.9})
        Alerter(collector.settle().database, settings, lambda: STARTED + 7200).evaluate()
        back_up(collector.path, copy := Path(scratch, "copy.db"))
        (folder / "database.sqlite.gz").write_bytes(gzip.compress(copy.read_bytes()))
        (folder / "spans.pb.gz").write_bytes(gzip.compress(protobuf(*spans)))
        (folder / "summary.json").write_text(json.dumps(summary(collector), indent=1) + "\n")


if __name__ == "__main__":
    main()
