"""Trained priors in the output folder."""

from dataclasses import dataclass

import pyarrow as pa
import torch
from torch import Tensor

from fbod.inference.runner import Weights
from fbod.storage.formats import read_table, read_tensors, write_table, write_tensors
from fbod.training.pipeline import PriorSpec
from fbod.training.trainer import Prior
from search.store.folder import SearchFolder
from search.store.jobs import PriorJob


@dataclass(frozen=True)
class PriorsOnDisk:
    folder: SearchFolder
    home: str

    def save(self, spec: PriorSpec, prior: Prior) -> None:
        write_tensors(self.folder.prior_weights(self._name(spec)), prior.weights)
        confidence, loss = prior.scores.numpy()
        scores = pa.table({"confidence": confidence, "loss": loss})
        write_table(self.folder.prior_scores(self._name(spec)), scores)

    def weights(self, spec: PriorSpec) -> Weights:
        return read_tensors(self.folder.prior_weights(self._name(spec)))

    def scores(self, spec: PriorSpec) -> Tensor:
        table = read_table(self.folder.prior_scores(self._name(spec)))
        return torch.stack([torch.tensor(table[key].to_numpy()) for key in ("confidence", "loss")])

    def _name(self, spec: PriorSpec) -> str:
        return PriorJob(spec, self.home).name
