"""A travel agent: Jinja templates with an include, a loop and a macro."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader
from observer import send

templates = Environment(loader=FileSystemLoader(Path(__file__).parent / "views"))

for turn in range(3):
    trips = [{"city": "Oslo", "price": 90 + turn}, {"city": "Rome", "price": 70 + turn}]
    alerts = [f"strike on day {turn}"]
    send(templates.get_template("system.j2").render(turn=turn, trips=trips, alerts=alerts))
