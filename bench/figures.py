"""Turns samples into the lines of the report."""

import os
import random
import statistics
from dataclasses import dataclass
from typing import Callable, Iterable, Sequence, TypeVar

T = TypeVar("T")


@dataclass
class Figure:
    measure: str
    value: float
    spread: tuple[float, float] | None
    detail: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )

    def __str__(self) -> str:
        spread = f"({self.spread[0]:.3g} to {self.spread[1]:.3g})" if self.spread else ""
        target = (
            f"<= {self.at_most:g}"
            if self.at_most is not None
            else f">= {self.at_least:g}"
            if self.at_least is not None
            else ""
        )
        verdict = "" if not target else "met" if self.met else "MISSED"
        return (
            f"{self.measure:<46}{self.value:>7.3g} {spread:<20}{target:<8}{verdict:<8}"
            f"{self.detail}"
        )


HEADING = f"{'MEASURE':<46}{'VALUE':>7} {'95% INTERVAL':<20}{'TARGET':<16}DETAIL"


def rounds(full: int, quick: int) -> int:
    return quick if os.environ.get("BENCH_IS_QUICK") else full


def interleave(count: int, contenders: dict[str, Callable[[], T]]) -> dict[str, list[T]]:
    """Runs every contender once a round, in a new order each time."""
    order = random.Random(1)
    results: dict[str, list[T]] = {name: [] for name in contenders}
    for _ in range(count):
        for name in order.sample(list(contenders), len(contenders)):
            results[name].append(contenders[name]())
    return results


def median_ratio(pairs: Iterable[tuple[float, float]]) -> float:
    tops, bottoms = zip(*pairs)
    return float(statistics.median(tops) / statistics.median(bottoms))


def ratio(tops: Sequence[float], bottoms: Sequence[float]) -> tuple[float, tuple[float, float]]:
    """The ratio of medians, with an interval from resampling whole rounds."""
    pairs = list(zip(tops, bottoms))
    draw = random.Random(1)
    resampled = sorted(median_ratio(draw.choices(pairs, k=len(pairs))) for _ in range(2000))
    return median_ratio(pairs), (resampled[50], resampled[-51])
