from dataclasses import dataclass


@dataclass
class Hero:
    name: str
    health: int

    def describe(self):
        return f"{self.name} - {self.health} HP"


@dataclass
class Item:
    name: str
    count: int

    def __str__(self):
        return f"{self.count} x {self.name}"


@dataclass
class World:
    day: int
    heroes: list
    items: list
    quests: list
