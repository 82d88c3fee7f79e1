"""The service with five drifting sources: long tool loops, with compactions and breaks."""

import json
from collections.abc import Iterator
from itertools import product

import cachewhy
from cachewhy_cli.demo.rhythm import DAY, HOUR, MINUTE, arrivals
from cachewhy_cli.demo.simulator import MarkerCache
from cachewhy_cli.demo.stage import Json, Service, Stage

from .coding_prompts import SKILLS, Workspace, build_request, build_system

_AREAS = ("basket", "checkout", "coupons", "invoices", "returns", "search", "shipping", "stock")
_LAYERS = ("api", "models", "pricing", "reports", "tasks", "views")
_FILES = [f"shop/{area}/{layer}.py" for area, layer in product(_AREAS, _LAYERS)]
_MAP = "\n".join(f"{path} defines load, validate, save and their tests" for path in _FILES)
_JOBS = ("Fix the rounding in", "Add retries to", "Speed up", "Remove the old flag from")
_NOTES = ("amounts are whole cents", "its tests need a frozen clock", "callers expect sorted rows")
_TEAM = ("Amara", "Bao", "Chidi", "Dagny", "Emre", "Farah")
_MESSAGES_BEFORE_COMPACTION = 64


def service(start: float, now: float) -> Service:
    starts = [*arrivals(start, now - 3 * HOUR, per_hour=0.045), now - 2 * HOUR]
    return Service(
        name="coding-agent",
        cache=MarkerCache(minimum=512),
        releases={0: "0.41.0", now - 5.1 * DAY: "0.42.0", now - 1.3 * DAY: "0.43.0"},
        agents=[(starts, work)],
    )


def work(stage: Stage) -> Iterator[float]:
    yield from _Session(stage).run()


class _Session:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._random = stage, stage.random
        self._id = f"session-{self._random.randrange(16**6):06x}"
        self._workspace = Workspace(_MAP, stage.now - 12 * MINUTE, self._random.sample(_TEAM, 3))
        self._history: list[Json] = []

    def run(self) -> Iterator[float]:
        random = self._random
        for turn, path in enumerate(random.sample(_FILES, random.randint(5, 8))):
            if len(self._history) > _MESSAGES_BEFORE_COMPACTION:
                self._compact()
            if random.random() < 0.5:
                self._workspace.teammates = sorted(random.sample(_TEAM, random.randint(2, 4)))
            yield from self._turn(path, random.choice(list(SKILLS)) if turn % 3 == 1 else None)
            # Now and then the engineer leaves for longer than the cache lives.
            yield random.uniform(7, 25) * MINUTE if random.random() < 0.2 else random.uniform(5, 40)

    def _turn(self, path: str, skill: str | None) -> Iterator[float]:
        title = f"{self._random.choice(_JOBS)} {path}"
        self._history.append({"role": "user", "content": f"{title}, please. ({self._id})"})
        for tool, arguments in self._plan(title, path):
            id = f"toolu_{self._random.randrange(16**12):012x}"
            use = {"type": "tool_use", "id": id, "name": tool, "input": arguments}
            self.ask([use], skill)
            result = {
                "type": "tool_result",
                "tool_use_id": id,
                "content": self._use(tool, arguments),
            }
            self._history.append({"role": "user", "content": [result]})
            yield self._random.uniform(0.1, 1)
        self.ask([{"type": "text", "text": f"I have changed {path}, and its tests pass."}], skill)

    def _plan(self, title: str, path: str) -> Iterator[tuple[str, Json]]:
        random = self._random
        yield "set_task", {"title": title, "status": "started"}
        for other in [path, *random.sample(_FILES, random.randint(1, 4))]:
            yield "read_file", {"path": other}
        for attempt in range(random.randint(1, 2)):
            yield "edit_file", {"path": path, "patch": f"+ return settle(order, step={attempt})"}
            yield "run_tests", {"path": path}
        if random.random() < 0.5:
            yield "save_memory", {"topic": path, "note": random.choice(_NOTES)}
        yield "set_task", {"title": title, "status": "done"}

    def _use(self, tool: str, arguments: Json) -> str:
        match tool:
            case "set_task":
                self._workspace.tasks[arguments["title"]] = arguments["status"]
            case "save_memory":
                self._workspace.memories[arguments["topic"]] = arguments["note"]
            case "read_file":
                steps = range(self._random.randint(20, 70))
                return "\n".join(f"def step_{n}(order): return order.apply({n})" for n in steps)
            case "run_tests":
                return f"{self._random.randint(8, 60)} passed"
        return "Saved."

    def _compact(self) -> None:
        finished = "; ".join(self._workspace.tasks)
        self._history = [{"role": "user", "content": f"Summary of the work so far: {finished}."}]

    def ask(self, reply: list[Json], skill: str | None) -> None:
        request = build_request(
            build_system(self._workspace, self._stage.now, skill), self._history
        )
        with cachewhy.conversation(self._id), cachewhy.tags(team="engineering"):
            self._stage.ask("/v1/messages", request, json.dumps(reply))
        self._history.append({"role": "assistant", "content": reply})
