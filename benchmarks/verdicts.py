"""Simulated studies, in which the truth is known, through the code that gives verdicts."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from search.config.sections import Search
from search.results.intervals import Family, clip_repeats
from search.results.looks import judged

STUDIES = 1000
# Standard deviations of an entry's score: by seed, by clip, and by both at once.
NOISES = {
    "seeds": (1.0, 0.0, 0.0),
    "both": (1.0, 2.0, 2.0),
    "interplay": (0.0, 0.0, 4.0),
    "clips": (0.1, 4.0, 0.5),
}
# Entries, test clips, and seeds.
DESIGNS = {
    "demo": (3, 48, Search(seeds=7)),
    "init": (3, 14, Search()),
    "default": (4, 14, Search()),
    "five entries, three seeds": (5, 14, Search(seeds=3)),
}


def run(options: Namespace) -> dict:
    figures = {}
    for name, (entries, clips, search) in DESIGNS.items():
        rest = [1] * (entries - 1)
        spreads = {"equal": [1, *rest], "noisy entry": [*rest, 4], "noisy baseline": [4, *rest]}
        for kind, noise in NOISES.items():
            figures[f"{name}, {kind}"] = {
                f"false, {spread}": false_verdicts(noise, scales, clips, search)
                for spread, scales in spreads.items()
            } | {"found": power(noise, entries, clips, search)}
    return figures


def false_verdicts(
    noise: Sequence[float], scales: list[int], clips: int, search: Search, studies: int = STUDIES
) -> float:
    """The share of studies with any verdict. `scales` multiplies each entry's noise."""
    rng = np.random.default_rng(0)
    verdicts = (study(rng, noise, scales, clips, search, 0) for _ in range(studies))
    return float(np.mean([set(each) != {"unclear"} for each in verdicts]))


def power(
    noise: Sequence[float], entries: int, clips: int, search: Search, studies: int = STUDIES
) -> float:
    """One entry gains three standard deviations of one seed's paired difference, clips included."""
    gain = 3 * np.sqrt(2 * (noise[0] ** 2 + (noise[1] ** 2 + noise[2] ** 2) / clips))
    rng = np.random.default_rng(1)
    verdicts = (study(rng, noise, [1] * entries, clips, search, gain) for _ in range(studies))
    return float(np.mean([each[0] == "better" for each in verdicts]))


def study(
    rng: np.random.Generator,
    noise: Sequence[float],
    scales: list[int],
    clips: int,
    search: Search,
    gain: float,
) -> list[str]:
    seeds = search.every_seed
    shapes = (1, len(seeds)), (clips, 1), (clips, len(seeds))
    first, *later = (
        scale * sum(rng.normal(0, sd, shape) for sd, shape in zip(noise, shapes, strict=True))
        for scale in scales
    )
    later[0] += gain
    every = {
        str(number): dict(zip(seeds, (own - first).T @ clip_repeats(clips).T / clips, strict=True))
        for number, own in enumerate(later)
    }
    family = Family(len(later), clips)
    gains = {label: {s: own[s] for s in search.confirm_seeds} for label, own in every.items()}
    for label, (interval, _) in judged(gains, family, search).items():
        if interval.is_open(len(search.spare_seeds)):
            gains[label] = every[label]
    return [interval.verdict() for interval, _ in judged(gains, family, search).values()]
