"""A collector on a simulated clock, and real servers for its messages to reach."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime
from email import message_from_bytes, policy
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

import msgspec
from aiosmtpd.controller import Controller
from fastapi import FastAPI
from fastapi.testclient import TestClient
from sqlalchemy import delete

from cachewhy.model.call import Call, Usage
from cachewhy.model.outline import Location
from cachewhy_collector.alerts.alerter import Alerter
from cachewhy_collector.alerts.settings import AlertSettings
from cachewhy_collector.diagnosis.agents import Sketch
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.tally import finding_id
from cachewhy_collector.diagnosis.verdict import Blame, Cause, Fix, Relation, Trail, Verdict
from cachewhy_collector.store import services
from cachewhy_collector.store.advice import agents, reviews
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.ids import call_id
from cachewhy_collector.store.sums.rollups import Rollup
from cachewhy_collector.store.tables import LOSS, TRAFFIC
from cachewhy_dashboard.views.alerts import Alerts
from cachewhy_dashboard.web import site
from testbed.collector import migrated
from testbed.loopback import LoopbackServer

START = 30_000_960  # In minutes: 2027-01-16 00:00 UTC.
AGENTS = "chat", "refunds", "reports"


class Made(NamedTuple):
    """A call of 10,000 tokens, which reads or loses 9,000 of them."""

    cause: Cause
    source: str | None = None
    fix: Fix | None = None
    # A source that drifts too, and has a third of the loss.
    behind: str | None = None
    agent: str = "chat"
    model: str | None = None


HIT, COLD, COMPACTION, UNKNOWN = map(Made, (Cause.HIT, Cause.COLD, Cause.COMPACTION, Cause.UNKNOWN))
RELEASE = Made(Cause.DRIFT, "new release", Fix.NONE)
PROVIDER = Made(Cause.PROVIDER, "unexplained", Fix.NONE)
EXPIRED = Made(Cause.EXPIRED, "idle gaps", Fix.EXTEND_TTL)
HEALTHY = [HIT] * 10


def drift(source="Task list", calls=2):
    """A minute of ten calls, of which some lose everything."""
    return [Made(Cause.DRIFT, source, Fix.APPEND)] * calls + [HIT] * (10 - calls)


def by(calls, **origin):
    return [call._replace(**origin) for call in calls]


def agent_id(name):
    return f"{AGENTS.index(name) + 1:08x}"


def finding(source="Task list", agent="chat"):
    return finding_id("shop", Cause.DRIFT, source, agent_id(agent))


def at(minute):
    """Counted from the start."""
    return datetime.fromtimestamp((START + minute) * 60, UTC)


def states(alerts):
    """The rules that each alert has tripped, and how it ended."""
    return [(*(each.rule for each in alert.evidence), alert.ending or "firing") for alert in alerts]


@cache
def _pages():
    site.install(app := FastAPI(), None, Rules())
    return TestClient(app, "http://localhost")


class Site:
    """Verdicts are given, and all from the rollups on is real."""

    def __init__(self, path, **settings):
        self.path, self.settings = migrated(path), settings
        self.minute, self.now = START, START * 60
        self.service, self.model, self.release = "shop", "gpt-4o", "1.0"
        self._open()

    def _open(self):
        self.database = Database(self.path)
        self.alerter = Alerter(self.database, AlertSettings(**self.settings), lambda: self.now)

    def restart(self, **settings):
        self.database.close()
        self.settings |= settings
        self._open()

    def store(self, minutes, calls, every=1):
        """Writes the next minutes, each with these calls. Leaves the clock alone."""
        first, self.minute = self.minute, self.minute + minutes
        rollup = Rollup(self.service, Rules())
        for minute in range(first, self.minute, every):
            judged = {made: self._judged(minute, made) for made in set(calls)}
            parts = {made: (pair[0].id, rollup.part(*pair)) for made, pair in judged.items()}
            for made in calls:
                rollup.add(*parts[made])
        sketches = {
            agent_id(made.agent): (first, Sketch((Location("app.py", 1, function=made.agent),)))
            for made in calls
        }
        with self.database.write() as connection:
            services.enrol(connection, [self.service])
            agents.note(connection, self.service, sketches)
            for table in (TRAFFIC, LOSS):
                own = table.c.service == self.service, table.c.grain == 1, table.c.minute >= first
                connection.execute(delete(table).where(*own, table.c.minute < self.minute))
            rollup.save(connection)

    def play(self, minutes, calls, every=1):
        """Stores the minutes, lets them settle, and runs the alerts."""
        self.store(minutes, calls, every)
        return self.wait(max(0, self.minute * 60 + 60 - self.now))

    def wait(self, seconds=0):
        self.now += seconds
        self.alerter.evaluate()
        self.alerter.deliver()
        return self.alerts()

    def regress(self, source="Task list"):
        self.play(60, HEALTHY)
        return self.play(10, drift(source))

    def ignore(self, id, ignored=True):
        with self.database.write() as connection:
            reviews.set_ignored(connection, SimpleNamespace(id=id, service="shop"), ignored)

    def mute(self, alert, duration):
        self.client.post(f"/alerts/{alert.id}/mute", data={"duration": duration}).raise_for_status()

    @property
    def client(self):
        state = _pages().app.state
        state.database, state.alerter = self.database, self.alerter
        return _pages()

    def get(self, path, first=-10_000, last=10**6, **filters):
        """The range is in minutes from the start, the last one included."""
        period = {"from": at(first).isoformat(), "to": at(last + 1).isoformat()}
        return self.client.get(path, params=period | filters).raise_for_status()

    def page(self, **query):
        return msgspec.json.decode(self.get("/api/alerts", **query).content, type=Alerts)

    def alerts(self, **query):
        return sorted(self.page(**query).alerts, key=lambda alert: (alert.fired, alert.title))

    def channels(self):
        return self.page().channels

    def _judged(self, minute, made):
        lost = 9000 if made.source else 0
        call = Call(
            id=call_id(minute * 60 * 10**9, b""),
            service=self.service,
            release=self.release,
            host="api.openai.com",
            model=made.model or self.model,
            started=minute * 60,
            usage=Usage(10_000, 9000 if made.cause is Cause.HIT else 0),
        )
        source = made.source
        blame = source and Blame(source=source, name=source, fix=made.fix, lost_tokens=lost)
        verdict = Verdict(
            cause=made.cause, evidence="", conversation="", lost_tokens=lost, blame=blame
        )
        verdict.excused_tokens, verdict.trail = 0, Trail(agent=int(agent_id(made.agent), 16))
        verdict.relation = None if made.cause is Cause.COLD else Relation.PARENT
        if behind := made.behind:
            blame.lost_tokens = 6000
            verdict.further = (Blame(source=behind, name=behind, fix=Fix.APPEND, lost_tokens=3000),)
        return call, verdict


class Webhook(LoopbackServer):
    status = 200

    @property
    def channel(self):
        return self.url.replace("http", "json") + "/s3cret-path"

    @property
    def kinds(self):
        return [request["type"] for request in self.requests]

    @property
    def titles(self):
        return [request["title"] for request in self.requests]

    def serve(self, request):
        if self.status == 200:
            self.requests.append(json.loads(request.body))
        # Like many servers, it quotes the path in its errors.
        request.reply(self.status, request.path.encode() if self.status != 200 else b"ok")


def mail_channel(port, options=""):
    return f"mailto://127.0.0.1:{port}?from=cachewhy@example.test&to=team@example.test{options}"


@contextmanager
def mail_server(port, answer="250 OK"):
    """Yields the list of messages that it has received."""
    received = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(message_from_bytes(envelope.content, policy=policy.default))
            return answer

    server = Controller(Inbox(), hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    try:
        yield received
    finally:
        server.stop()
