"""The errors that name a fault in what the user gave."""


class InputError(ValueError):
    """A file or setting is wrong. The message names it and gives the cause."""


class StrategyError(ValueError):
    """A part of a strategy gave something that cannot be used."""
