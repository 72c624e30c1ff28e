"""Schedules: the threshold at each point of the paced stage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ramp:
    """Hold `start` until progress `e1`, then move to reach `end` at `e2`; linearly if `r` is 1."""

    start: float
    end: float
    e1: float = 0.1
    e2: float = 0.9
    r: float = 1.0

    def __post_init__(self) -> None:
        if self.e1 >= self.e2:
            raise ValueError(f"e1 ({self.e1:g}) must be below e2 ({self.e2:g})")

    def __call__(self, progress: float) -> float:
        remaining = min(max((self.e2 - progress) / (self.e2 - self.e1), 0.0), 1.0)
        return self.end + (self.start - self.end) * remaining**self.r
