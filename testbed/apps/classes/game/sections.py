class Section:
    def render(self, world):
        return f"### {self.title}\n{self.body(world)}"


class Clock(Section):
    title = "Time"

    def body(self, world):
        weather = "raining" if world.day % 2 else "dry"
        return f"It is day {world.day} of the journey.\nWeather: {weather}"


class Party(Section):
    title = "Party"

    def body(self, world):
        return "\n".join(hero.describe() for hero in world.heroes)


class Inventory:
    def render(self, world):
        lines = ["### Inventory"]
        lines += [f"* {item}" for item in world.items]
        lines.append(f"Carrying {sum(item.count for item in world.items)} kg")
        return "\n".join(lines)


class Quests:
    def render(self, world):
        if not world.quests:
            return "### Quests\nNone yet."
        return "### Quests\n" + "\n".join(f"[ ] {quest}" for quest in world.quests)
