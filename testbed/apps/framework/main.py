"""An application whose prompt is mostly written by an installed framework."""

from crewlet import Agent
from observer import send

for turn in range(3):
    agent = Agent(goal=f"Sell {turn + 3} bicycles before the weekend", tools=["mail", "crm"])
    send(agent.prompt(step=turn))
