"""A service with several agents, on a simulated cache, that sends to a real collector."""

import random
from datetime import UTC, datetime

from cachewhy.model.outline import Location
from cachewhy_cli.demo.simulator import MarkerCache, SimulatedProvider
from cachewhy_collector.store.advice import reviews
from testbed.collector import Collector, spans_of
from testbed.traffic import Writer
from testbed.traffic.recorder import counts

URL = "https://api.anthropic.com/v1/messages"
HELPER = Location("llm.py", 9, "ask")


class Shop:
    def __init__(self, path):
        self.collector, self.now = Collector(path), 1.8e9
        self._provider, self._writer = SimulatedProvider(MarkerCache()), Writer(random.Random(0))
        self._rules = {}

    def run(self, release="", conversations=4, agent="support", service="shop", fields=(), **how):
        """Returns the hit rate that these calls really had."""
        records = self.records(release, conversations, agent, **how)
        stack = HELPER, Location(f"{agent}.py", 20, "answer")
        self.collector.send(spans_of(records, service, **{"stack": stack, **dict(fields)}))
        self.collector.settle()
        prompts, reads = zip(*(counts(record["response_body"]) for record in records), strict=True)
        return sum(reads) / sum(prompts)

    def records(self, release, conversations, agent="support", **how):
        return [
            record | {"release": release}
            for _ in range(conversations)
            for record in self._conversation(agent, **how)
        ]

    def _conversation(self, agent, clock=False, turns=8, gap=20, window=None, ttl="5m", state=None):
        """`clock` may be a list, with a format or None for each turn."""
        rules = self._rules.setdefault(agent, self._writer.prose(1200))
        marker, history = {"cache_control": {"type": "ephemeral", "ttl": ttl}}, []
        for turn in range(turns):
            self.now += gap
            format = clock[turn] if isinstance(clock, list) else "%F %T" if clock else "%F"
            text = f"# Time\n{datetime.fromtimestamp(self.now, UTC):{format}}\n# Rules\n{rules}"
            text += f"\n# Basket\n{self._writer.phrase()}" if state else ""
            history.append({"role": "user", "content": self._writer.prose(120)})
            system = [{"type": "text", "text": text, **marker}]
            messages = window(history) if window else history.copy()
            body = {"model": "claude-sonnet-4-6", "system": system, "messages": messages, **marker}
            response = self._provider.respond(URL, body, self.now)
            yield {"url": URL, "request_body": body, "response_body": response, "time": self.now}
            history.append({"role": "assistant", "content": self._writer.prose(120)})

    def finding(self, source="Time"):
        """A source is named only at the capture level that shows text, so its fix tells."""
        fix = {"Time": "coarsen", "Basket": "append"}.get(source)
        [found] = [f for f in self.collector.findings() if f.source == source or f.fix == fix]
        return found

    def standing(self, finding=None):
        finding = finding or self.finding()
        with self.collector.database.read() as connection:
            return reviews.standings_of(connection, [finding])[finding.id]

    def plan(self, service="shop", agent=None):
        with self.collector.database.read() as connection:
            return reviews.plan_of(connection, service, agent)

    def choose(self, setter, finding, value):
        with self.collector.database.write() as connection:
            setter(connection, finding, value)
