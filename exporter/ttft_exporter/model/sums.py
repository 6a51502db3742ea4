"""Dictionaries that add, and leave out what is unknown."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Generic, Protocol, Self, TypeVar

K = TypeVar("K")
T = TypeVar("T")


def known(values: Mapping[K, T | None]) -> dict[K, T]:
    return {key: value for key, value in values.items() if value is not None}


class Sums(dict[K, float], Generic[K]):
    """A key that is present is known, even at 0; one that is absent is unknown."""

    __slots__ = ()

    def add(self, key: K, amount: float) -> None:
        self[key] = self.get(key, 0.0) + amount

    def merge(self, other: Mapping[K, float], times: float = 1) -> None:
        for key, amount in other.items():
            self[key] = self.get(key, 0.0) + amount * times


class _Mergeable(Protocol):
    def merge(self, other: Self) -> None: ...


V = TypeVar("V", bound=_Mergeable)


class Table(defaultdict[K, V], Generic[K, V]):
    """Makes a missing row when it is asked for by index."""

    def merge(self, other: Mapping[K, V]) -> None:
        for key, row in other.items():
            self[key].merge(row)
