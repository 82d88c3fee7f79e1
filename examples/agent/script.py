"""One working session. The test model calls no tools, so the model's part is scripted too."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from examples.agent.session import Session

PRORATION = """\
def prorate(amount: int, period: Period, change: date) -> int:
    remaining = (period.end - change).days
    return int(amount * (remaining / period.days))


def credit_for_downgrade(old: Plan, new: Plan, period: Period, change: date) -> int:
    return prorate(old.amount, period, change) - prorate(new.amount, period, change)"""
FAILURE = """\
FAILED tests/test_proration.py::test_downgrade_in_february - assert 1606 == 1607
1 failed, 41 passed in 2.31s"""
INVOICES = """\
class Invoice(Model):
    number: str
    customer_id: int
    issued_on: date
    total: int
    currency: str"""
SUMMARY = (
    "Downgrade credits were a cent short because prorate() truncated a float. It now uses integers "
    "and rounds half to even, with a regression test. Invoices gained a nullable rounding_rule "
    "column, which still has to be backfilled."
)


@dataclass
class Agent:
    """The agent's loop: each of the model's steps is one request."""

    session: Session
    build: Callable[[Session], dict[str, Any]]
    send: Callable[[dict[str, Any]], object]

    def calls(self, tool: str, output: str | None = None, **arguments: str) -> None:
        """The model calls `tool`, which gives `output` or else is the session's to run."""
        self.send(self.build(self.session))
        id = f"call_{len(self.session.history)}"
        function = {"name": tool, "arguments": json.dumps(arguments)}
        result = output or getattr(self.session, tool)(**arguments)
        self.session.history += [
            {
                "role": "assistant",
                "tool_calls": [{"id": id, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": id, "content": result},
        ]

    def answers(self, text: str) -> None:
        self.send(self.build(self.session))
        self.session.history.append({"role": "assistant", "content": text})


def play(
    build: Callable[[Session], dict[str, Any]], send: Callable[[dict[str, Any]], object]
) -> None:
    """Run the session, and hand each request that `build` makes to `send`."""
    session = Session(
        today=date(2026, 3, 16),
        memories={
            "Priya wants one commit per behaviour": date(2026, 3, 4),
            "Staging is reset every night": date(2026, 1, 22),
            "The ledger export must stay in UTC": date(2025, 11, 9),
        },
        memory_index={"releases.md": "We deploy on Tuesdays", "owners.md": "Who owns which module"},
        tasks={"Reproduce the short credit": "pending"},
        subagents={"scout": "searches large codebases"},
    )
    agent = Agent(session, build, send)

    session.hear("Customers who downgrade get a credit that is one cent short. Find out why.")
    agent.calls("read_file", PRORATION, path="billing/proration.py")
    agent.calls("run", FAILURE, command="pytest tests/test_proration.py")
    agent.calls("set_task", title="Reproduce the short credit", status="done")
    agent.answers("prorate() multiplies by a float and truncates, so it can lose a cent.")

    session.hear("Fix it, please.")
    agent.calls("set_task", title="Prorate with integers", status="started")
    agent.calls("run", "patching file billing/proration.py", command="patch -p1 < integers.diff")
    session.subagents["auditor"] = "checks ledger entries against bank statements"
    agent.calls("run", "42 passed in 2.28s", command="pytest tests/test_proration.py")
    agent.calls("save_memory", file="rounding.md", title="Proration rounds half to even")
    agent.answers("prorate() now uses integers and rounds half to even. The tests pass.")

    session.today += timedelta(days=1)
    session.hear("Good morning. Does anything else truncate like that?")
    agent.calls("run", "No matches.", command="grep -rn 'int(.*/' billing")
    agent.answers("No, that was the only place.")

    session.hear("Write a migration that records the rounding rule on each invoice.")
    agent.calls("read_file", INVOICES, path="billing/invoices.py")
    agent.answers("I added a nullable rounding_rule column. It still needs a backfill.")

    session.hear("Is that safe while the old release runs?")
    agent.answers("Yes. The old release never selects the column, and it may be null.")

    session.compact(SUMMARY)
    session.hear("Go ahead with the backfill on staging.")
    agent.calls("set_task", title="Backfill the rounding rule", status="started")
    agent.calls("run", "Updated 18204 rows in 19 batches.", command="scripts/backfill --staging")
    session.subagents["translator"] = "localises customer emails into French and German"
    agent.calls("run", "0", command="scripts/count-nulls --staging rounding_rule")
    agent.calls("save_memory", file="backfills.md", title="Batches of 1000 suit invoices")
    agent.answers("Staging is backfilled, and no invoice lacks a rule.")

    session.today += timedelta(days=1)
    session.hear("Did the nightly run pass?")
    agent.answers("I have not seen its result. Shall I fetch it?")

    session.hear("No need. Draft the changelog entry.")
    agent.answers("Fixed: credits for a downgrade could be one cent too small.")

    session.hear("Thanks. Close the task.")
    agent.calls("set_task", title="Backfill the rounding rule", status="done")
    agent.answers("Closed. The production backfill is yours to schedule.")
