"""Trying an entry at the ends of its ranges, so that a fault shows before any process starts."""

import random
from typing import Any

from fbod.models.registry import without_weights
from search.config.entry import Entry
from search.config.plugins import describe_fault
from search.config.setting import Setting
from search.config.source import Node
from search.config.space import Dimension
from strategies import Strategy
from strategies.errors import InputError
from strategies.rehearsal import rehearse

DRAWS = 100
REHEARSALS = 12


def corner_settings(entry: Entry, node: Node) -> list[Setting]:
    """Return valid settings from the corners of the entry's space, and rehearse some."""
    rng = random.Random(0)

    def draw(key: str, dimension: Dimension, default: Any) -> Any:
        return rng.choice(dimension.examples)

    valid: list[Setting] = []
    refusal = None
    try:
        drawn = [entry.setting(draw) for _ in range(DRAWS if entry.searched else 1)]
        for setting in {repr(setting): setting for setting in drawn}.values():
            try:
                strategy = setting.make_strategy()
            except ValueError as error:  # a combination that the sampler will skip, as e1 >= e2
                refusal = error
                continue
            if len(valid) < REHEARSALS:
                rehearse(strategy)
                _check_heads(setting, strategy)
            valid.append(setting)
    except InputError as error:
        raise node.error(str(error)) from error
    except Exception as error:  # a plug-in may raise anything
        raise node.error(f"{entry.strategy} fails when tried: {describe_fault(error)}") from error
    if not valid:
        raise node.error(f"{entry.strategy} has no valid setting here: {refusal}")
    return valid


def _check_heads(setting: Setting, strategy: Strategy) -> None:
    if strategy.needs_unlabelled and not setting.labelling:
        raise InputError(
            f"{setting.strategy} learns from unlabelled frames, so it needs a section such as "
            "`labelling: {initial: 0.05, step: 0.025, cycles: 6}`"
        )
    if strategy.classifiers > 1:
        with without_weights():
            setting.model.build(classifiers=strategy.classifiers)
