"""A map that forgets what was not used lately."""

from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(Generic[K, V]):
    """Two generations of at most `capacity` weight each: a hit costs one dict lookup."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.clear()

    def clear(self) -> None:
        self._weight = 0
        self._young: dict[K, tuple[V, int]] = {}
        self._old: dict[K, tuple[V, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._young or self._old)

    def get(self, key: K) -> V | None:
        if entry := self._young.get(key):
            return entry[0]
        entry = self._old.get(key)
        return self.put(key, *entry) if entry else None

    def put(self, key: K, value: V, weight: int = 1) -> V:
        """A value that replaces another adds only the difference in weight."""
        entry = self._young.get(key)
        self._weight += weight - entry[1] if entry else weight
        if self._weight > self._capacity:
            self._old, self._young, self._weight = self._young, {}, weight
        self._young[key] = (value, weight)
        return value
