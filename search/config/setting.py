"""A setting: one value for everything that a search may vary."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from fbod.active.cycles import Labelling
from fbod.models import ModelSpec
from fbod.models.recipe import PriorBoxes, Recipe
from search.config.plugins import code_version
from strategies import Strategy, make_strategy
from strategies.registry import DISCREPANCIES


@dataclass(frozen=True)
class Setting:
    strategy: str
    parameters: dict[str, Any]
    prior: PriorBoxes
    model: ModelSpec
    recipe: Recipe
    labelling: Labelling | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Setting":
        model, recipe = ModelSpec(**stored["model"]), Recipe(**stored["recipe"])
        labelling = Labelling(**stored["labelling"]) if stored.get("labelling") else None
        return replace(cls(**stored), model=model, recipe=recipe, labelling=labelling)

    def make_strategy(self) -> Strategy:
        return make_strategy(self.strategy, **self.parameters)

    def recipe_of_a_cycle(self) -> Recipe:
        """Every entry gets `epochs` passes. One that paces spends the first on its prior."""
        paces = self.make_strategy().paces
        prior = min(self.recipe.prior_epochs, self.recipe.epochs // 2) if paces else 0
        return replace(self.recipe, prior_epochs=prior, epochs=self.recipe.epochs - prior)

    def uncertainty(self) -> dict[str, Any]:
        """Return the built-in discrepancy by which `select` is to compare its heads or peers."""
        name = self.parameters.get("pick_discrepancy", "l2")
        name = "l2" if code_version(DISCREPANCIES[name]) else name  # a model holds no code
        own = DISCREPANCIES[name].parameters.items()
        return {"pick_discrepancy": name} | {k: self.parameters.get(k, p.default) for k, p in own}

    def flat(self) -> dict[str, Any]:
        """Return the values by the keys that a space, `trials.csv` and MLflow use."""
        return {
            **self.parameters,
            "prior": self.prior,
            "model": self.model.name,
            **{f"model.{key}": value for key, value in self.model.options.items()},
            **{f"training.{key}": value for key, value in asdict(self.recipe).items()},
        }
