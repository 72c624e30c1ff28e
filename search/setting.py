"""A setting: one value for everything that a search may vary."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from fbod.models import ModelSpec
from fbod.recipe import Recipe
from strategies import Strategy, make_strategy


@dataclass(frozen=True)
class Setting:
    strategy: str
    parameters: dict[str, Any]
    prior: str
    model: ModelSpec
    recipe: Recipe

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Setting":
        model, recipe = ModelSpec(**stored["model"]), Recipe(**stored["recipe"])
        return replace(cls(**stored), model=model, recipe=recipe)

    def make_strategy(self) -> Strategy:
        return make_strategy(self.strategy, **self.parameters)

    def flat(self) -> dict[str, Any]:
        """Return the values by the keys that a space, `trials.csv` and MLflow use."""
        return {
            **self.parameters,
            "prior": self.prior,
            "model": self.model.name,
            **{f"model.{key}": value for key, value in self.model.options.items()},
            **{f"training.{key}": value for key, value in asdict(self.recipe).items()},
        }
