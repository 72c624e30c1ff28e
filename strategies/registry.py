"""Strategies, picks and discrepancies by name. A function's parameters are its YAML keys."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Protocol

from annotated_types import Interval
from torch import Tensor

from strategies.checks import check_keys, checked, one_of
from strategies.errors import InputError

if TYPE_CHECKING:
    from strategies.strategy import Strategy

Share = Annotated[float, Interval(ge=0, le=1)]


class Discrepancy(Protocol):
    """An element-wise function of two logit tensors.

    A strategy's parameter with this annotation takes a registered name in YAML.
    """

    def __call__(self, a: Tensor, b: Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class Registered:
    name: str
    function: Callable[..., Any]
    inputs: int  # leading arguments that are data, not settings

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        signature = inspect.signature(self.function, eval_str=True)
        return dict(list(signature.parameters.items())[self.inputs :])

    @property
    def module(self) -> str:
        return self.function.__module__

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def annotation(self, key: str) -> Any:
        """Return a parameter's type: without an annotation, that of its default."""
        parameter = self.parameters[key]
        if parameter.annotation is not parameter.empty:
            return parameter.annotation
        untyped = parameter.default is parameter.empty or parameter.default is None
        return Any if untyped else type(parameter.default)

    def arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return its own of `values`, checked, with a function for each discrepancy's name."""
        own: dict[str, Any] = {}
        for key, parameter in self.parameters.items():
            value = values.get(key, parameter.default)
            if parameter.annotation is Discrepancy:
                named = DISCREPANCIES[value]
                own[key] = partial(named.function, **named.arguments(values))
            elif value is parameter.empty:
                raise InputError(f"{self.name} needs a value for {key!r}.")
            elif type(value) is not type(parameter.default) or value != parameter.default:
                value = checked(self.annotation(key), value, key)
                own[key] = str(value) if hasattr(value, "__fspath__") else value
        return own

    def call(self, values: Mapping[str, Any]) -> Any:
        return self.function(**self.arguments(values))


class Registry(dict[str, Registered]):
    def __init__(self, kind: str, inputs: int = 0) -> None:
        self.kind, self.inputs = kind, inputs

    def register[Function: Callable[..., Any]](self, name: str) -> Callable[[Function], Function]:
        if not isinstance(name, str):
            raise TypeError(f'Give the {self.kind} a name, as in @register("my-{self.kind}").')

        def add(function: Function) -> Function:
            if name in self:
                raise ValueError(f"There is already a {self.kind} called {name!r}.")
            self[name] = Registered(name, function, self.inputs)
            return function

        return add

    def __missing__(self, name: str) -> Registered:
        return self[one_of(str(name), self, self.kind)]


STRATEGIES = Registry("strategy")
DISCREPANCIES = Registry("discrepancy", inputs=2)
PICKS = Registry("pick")
register = STRATEGIES.register
register_pick = PICKS.register
register_discrepancy = DISCREPANCIES.register


def resolve_parameters(
    name: str, pick: str | None, value: Callable[[str, Any], Any]
) -> dict[str, Any]:
    """Return every parameter of a strategy, its pick and their discrepancies.

    `value` is given each key with its default.
    """
    values: dict[str, Any] = {}

    def ask(part: Registered) -> None:
        for key, parameter in part.parameters.items():
            # MI-AOD trains with l1 and picks with l2; its variants use one discrepancy for both.
            follows = key == "pick_discrepancy" and values.get("discrepancy", "l1") != "l1"
            if key not in values:
                values[key] = value(key, values["discrepancy"] if follows else parameter.default)
            if parameter.annotation is Discrepancy:
                ask(DISCREPANCIES[values[key]])

    ask(STRATEGIES[name])
    if pick:
        ask(PICKS[pick])
    return values


def make_strategy(name: str, /, pick: str | None = None, **given: Any) -> "Strategy":
    """Build a registered strategy. Its pick's and discrepancy's parameters go beside its own."""
    values = resolve_parameters(name, pick, given.get)
    check_keys(given, values)
    strategy = STRATEGIES[name].call(values)
    return replace(strategy, pick=PICKS[pick].call(values)) if pick else strategy
