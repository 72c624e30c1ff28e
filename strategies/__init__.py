"""What to learn from, and when. Pure torch: no I/O, and no knowledge of any detector."""

from strategies import built_in, discrepancies, repair  # noqa: F401  (these register themselves)
from strategies.boxes import Boxes
from strategies.errors import StrategyError
from strategies.exchanges import Exchange, Keep, Swap, Vote
from strategies.instances import Instances
from strategies.phases import Phase
from strategies.picks import Evidence, Found, Pick
from strategies.pool import Pool
from strategies.registry import (
    Discrepancy,
    Share,
    make_strategy,
    register,
    register_discrepancy,
    register_pick,
)
from strategies.relabelling import Findings
from strategies.schedules import Ramp
from strategies.scores import Scores
from strategies.strategy import Strategy

__all__ = [
    "Boxes",
    "Discrepancy",
    "Evidence",
    "Exchange",
    "Findings",
    "Found",
    "Instances",
    "Keep",
    "Phase",
    "Pick",
    "Pool",
    "Ramp",
    "Scores",
    "Share",
    "Strategy",
    "StrategyError",
    "Swap",
    "Vote",
    "make_strategy",
    "register",
    "register_discrepancy",
    "register_pick",
]
