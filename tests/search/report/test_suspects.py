"""False boxes planted in real labels must come first in the list of suspects."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from fbod.data.label_noise import PLANTED
from search.store.data import SearchData
from search.store.folder import SearchFolder
from search.store.manifest import Manifest
from tests.searching import command, rows, write_experiment

pytestmark = pytest.mark.slow


def planted_auroc(output):
    """Boxes that are not in the list tie for last place."""
    clips = SearchData.read(Manifest.read(SearchFolder(output)).data).dataset.train
    planted = np.concatenate([clip.boxes["name"] == PLANTED for clip in clips])
    listed = [int(row["box_id"]) for row in rows(output / "suspects.csv")]
    suspicion = np.zeros(len(planted))
    suspicion[listed] = np.arange(len(listed), 0, -1)
    pairs = planted.sum() * (~planted).sum()
    return mannwhitneyu(suspicion[planted], suspicion[~planted]).statistic / pairs


def test_planted_boxes_lead_the_list(halmstad, tmp_path):
    (tmp_path / "birds/val").mkdir(parents=True)  # one test clip is enough
    (tmp_path / "birds/train").symlink_to(halmstad / "train")
    for path in sorted((halmstad / "val").iterdir())[:2]:
        (tmp_path / "birds/val" / path.name).symlink_to(path)
    data = {
        "path": str(tmp_path / "birds"),
        "groups": [],
        "size": [320, 256],
        "frame_step": 10,
        "label_noise": {"add": 0.1},
    }
    sections = {"training": {"prior_epochs": 4, "epochs": 3}, "search": {"seeds": 0}}
    file = write_experiment(tmp_path, data=data, strategies=["cpl-bc"], **sections)
    command(file, "--output", tmp_path / "output")
    auroc = planted_auroc(tmp_path / "output")
    print(f"AUROC {auroc:.3f}")
    assert auroc >= 0.9
