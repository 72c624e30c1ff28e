"""Strategies and discrepancies by name. A function's parameters are its keys in YAML."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Protocol, TypeVar

from annotated_types import Interval
from torch import Tensor

if TYPE_CHECKING:
    from strategies.strategy import Strategy

Function = TypeVar("Function", bound=Callable[..., Any])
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

    def own(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of `values` that are parameters of this function."""
        return {key: value for key, value in values.items() if key in self.parameters}


class Registry(dict[str, Registered]):
    def __init__(self, kind: str, inputs: int = 0) -> None:
        self.kind, self.inputs = kind, inputs

    def register(self, name: str) -> Callable[[Function], Function]:
        if not isinstance(name, str):
            raise TypeError(f'Give the {self.kind} a name, as in @register("my-{self.kind}").')

        def add(function: Function) -> Function:
            if name in self:
                raise ValueError(f"There is already a {self.kind} called {name!r}.")
            self[name] = Registered(name, function, self.inputs)
            return function

        return add

    def __missing__(self, name: str) -> Registered:
        raise ValueError(f"Unknown {self.kind} {name!r}. Choose from: {', '.join(sorted(self))}.")


STRATEGIES = Registry("strategy")
DISCREPANCIES = Registry("discrepancy", inputs=2)
register = STRATEGIES.register
register_discrepancy = DISCREPANCIES.register


def discrepancies_of(name: str, values: Mapping[str, Any]) -> dict[str, Registered]:
    """Return the discrepancy that each such parameter of a strategy names, under `values`."""
    return {
        key: DISCREPANCIES[values.get(key, parameter.default)]
        for key, parameter in STRATEGIES[name].parameters.items()
        if parameter.annotation is Discrepancy
    }


def make_strategy(name: str, /, **values: Any) -> "Strategy":
    """Build a registered strategy. Its discrepancy's parameters go beside its own."""
    strategy, chosen = STRATEGIES[name], discrepancies_of(name, values)
    known = {key for part in (strategy, *chosen.values()) for key in part.parameters}
    if unknown := sorted(values.keys() - known):
        raise ValueError(f"{name} has no parameter {unknown[0]!r}. It has: {sorted(known)}.")
    bound = {key: partial(part.function, **part.own(values)) for key, part in chosen.items()}
    return strategy.function(**strategy.own(values) | bound)
