"""The error that names a fault in a strategy."""


class StrategyError(ValueError):
    """A part of a strategy gave something that cannot be used."""
