"""The seeded source of every random choice."""

import random
from typing import Sequence, TypeVar

T = TypeVar("T")


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, *options: tuple[float, T]) -> T:
        return self.choices([item for _, item in options], [weight for weight, _ in options])[0]

    def some(self, items: Sequence[T], least: int, most: int) -> list[T]:
        """Between `least` and `most` different items, or all if there are too few."""
        return self.sample(items, min(len(items), self.randint(least, most)))
