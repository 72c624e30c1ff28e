"""The errors that a user can act on."""


class InputError(ValueError):
    """A file or setting is wrong. The message names it and gives the cause."""


class TrainingDiverged(ArithmeticError):
    """The loss stopped being a finite number."""
