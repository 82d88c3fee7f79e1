"""A game master: one class for each section, and records that render themselves."""

from game.sections import Clock, Inventory, Party, Quests
from game.state import Hero, Item, World
from observer import send

SECTIONS = [Clock(), Party(), Inventory(), Quests()]

for turn in range(3):
    world = World(turn, [Hero("Mira", 20 - turn)], [Item("rope", turn + 1)], [f"reach gate {turn}"])
    send("You narrate a fantasy game.\n\n" + "\n\n".join(part.render(world) for part in SECTIONS))
