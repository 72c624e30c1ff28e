"""What to learn from, and when. Pure torch: no I/O, and no knowledge of any detector."""

from strategies import built_in, discrepancies  # noqa: F401  (these register themselves)
from strategies.exchanges import Exchange, Keep, Swap, Vote
from strategies.registry import Discrepancy, Share, make_strategy, register, register_discrepancy
from strategies.schedules import Ramp
from strategies.scores import Scores
from strategies.strategy import Strategy, StrategyError

__all__ = [
    "Discrepancy",
    "Exchange",
    "Keep",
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
]
