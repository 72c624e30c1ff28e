"""`select` and `blur`, on real video and image files."""

import json
import shutil
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from scipy import ndimage, stats

import fbod
from fbod import load_model
from fbod.active import blur, selection
from fbod.active.cycles import assess
from fbod.active.uncertainty import Uncertainty
from fbod.batching.frameset import FrameSet
from fbod.diagnostics import Diagnostics
from fbod.inference.windows import windows_of
from fbod.labels.assembly import Layout
from fbod.labels.labelled_frames import LabelledFrames
from fbod.labels.reading import Conventions, read_splits
from fbod.media.letterbox import Letterbox
from strategies.registry import PICKS
from tests.conftest import TINY
from tests.label_writers import Reel, put
from tests.searching import rows


@pytest.fixture
def pool(tmp_path):
    for name in ("mast", "sea"):
        Reel("", name, (144, 96), [[]] * 80).write_video(tmp_path / "pool")
    return tmp_path / "pool"


@pytest.fixture
def select(cli, tiny_model, tmp_path):
    def call(pool, count, *options, status=0):
        table = tmp_path / "next.csv"
        printed = cli(
            "select", tiny_model, pool, "--count", count, "--output", table, *options, status=status
        )
        found = rows(table) if table.exists() else []
        return [
            (Path(r["path"]).name, int(r["frame"]), float(r["uncertainty"])) for r in found
        ], printed

    return call


def test_it_takes_the_most_uncertain_frames_a_second_apart(select, pool, tiny_model):
    chosen, printed = select(pool, 4)
    assert "by entropy" in printed.out
    assert len(chosen) == 4
    assert all(a[0] != b[0] or abs(a[1] - b[1]) >= 25 for a, b in combinations(chosen, 2))

    # The search's own scoring, which goes through the frame cache, must agree with the stream.
    lines = [f"{name},{frame},,,," for name in ("mast", "sea") for frame in range(80)]
    put(pool / "all.csv", "\n".join(["video,frame,x1,y1,x2,y2", *lines]))
    frames = FrameSet(
        read_splits(pool, Layout(), Diagnostics(), Conventions())["train"], TINY["size"]
    )
    runner = fbod.load_model(tiny_model).runner()
    values = assess(PICKS["entropy"].function(), [runner], frames, None)[0].view(2, 80)
    assert chosen[0][2] == pytest.approx(values.max().item(), rel=1e-4)
    for name, frame, value in chosen:
        assert value == pytest.approx(values[int(name == "sea.MP4"), frame].item(), rel=1e-4)


def test_it_gives_fewer_rather_than_near_duplicates_or_copies(select, pool):
    shutil.copy(pool / "sea.MP4", pool / "sea copy.mp4")
    chosen, printed = select(pool, 500)
    assert "near-duplicates" in printed.out
    assert len({name for name, _, _ in chosen}) == 2
    assert all(a[0] != b[0] or abs(a[1] - b[1]) > 6 for a, b in combinations(chosen, 2))


def test_frames_go_out_for_labelling_and_are_not_chosen_again(select, pool, tmp_path):
    first, _ = select(pool, 2, "--frames", tmp_path / "for cvat")
    suggested = COCO(tmp_path / "for cvat/annotations/instances_default.json")
    names = {f"{Path(name).stem}_{frame:06}.jpg" for name, frame, _ in first}
    assert {image["file_name"] for image in suggested.imgs.values()} == names
    assert {path.name for path in (tmp_path / "for cvat/images/default").iterdir()} == names
    assert (
        "not an empty folder" in select(pool, 2, "--frames", tmp_path / "for cvat", status=2)[1].err
    )

    put(pool / "corrected.json", suggested.dataset | {"info": {}})
    second, printed = select(pool, 2)
    assert "Left out 2 frames that have labels" in printed.out
    assert all(a[0] != b[0] or abs(a[1] - b[1]) >= 25 for a in first for b in second)


def test_the_models_own_labelled_footage_is_known_under_any_name(select, pool, tiny_folder):
    shutil.copy(tiny_folder / "videos/train/train_0.mp4", pool / "renamed.mp4")
    assert "renamed.mp4" not in {name for name, _, _ in select(pool, 99)[0]}
    assert "renamed.mp4" in {name for name, _, _ in select(pool, 99, "--include-labelled")[0]}


def test_a_damaged_file_is_named_and_costs_only_itself(select, pool):
    (pool / "broken.mp4").write_bytes(b"no video")
    chosen, printed = select(pool, 2, status=2)
    assert len(chosen) == 2
    assert "broken.mp4" in printed.err


def test_the_blur_and_the_laplacian_are_scipys():
    image = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    expected = ndimage.gaussian_filter(image.astype(float), (2.5, 2.5, 0), radius=8, mode="mirror")
    assert np.abs(blur.blurred(image, 2.5) - expected).max() < 1.5  # OpenCV works in whole numbers
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(float)
    assert blur.sharpness(image) == pytest.approx(ndimage.laplace(grey, mode="mirror").var())


@pytest.mark.parametrize("seed", range(10))
def test_the_cut_is_the_point_nearest_the_corner_on_the_side_that_fits(seed):
    rng = np.random.default_rng(seed)
    positive = rng.random(60) < 0.5
    sign = 1 if seed % 2 else -1
    values = (rng.normal(size=60) + 1.5 * sign * positive).round(1)

    def distance(flags):
        true = (flags & positive).sum()
        return np.hypot(1 - true / flags.sum(), 1 - true / positive.sum())

    cut = blur.Cut.fitted(values, positive)
    assert cut.side == ("high" if sign > 0 else "low")
    assert distance(cut.flags(values)) == min(distance(sign * values >= t) for t in sign * values)
    assert cut.figures(values, positive)["accuracy"] == (cut.flags(values) == positive).mean()
    pairs = stats.mannwhitneyu(values[positive], values[~positive]).statistic
    assert blur.roc_area(values, positive) == pytest.approx(
        pairs / positive.sum() / (~positive).sum()
    )


def test_the_fitted_filter_marks_a_users_frames_and_keeps_them_from_select(
    cli, select, tiny_model, tiny_folder, tiny_dataset, tmp_path
):
    (mine := tmp_path / "mine").mkdir()
    for letter, clip in zip("abcd", tiny_dataset.test, strict=True):
        (image,) = clip.footage.read([3])
        cv2.imwrite(str(mine / f"sharp-{letter}.png"), image)
        cv2.imwrite(str(mine / f"soft-{letter}.png"), blur.blurred(image, 3))
    result = json.loads(cli("blur", tiny_model, tiny_folder, "--json", "--apply", mine).out)
    assert set(result["train"]) == set(result["test"]) == {"accuracy", "precision", "recall", "f1"}
    assert result["laplacian"]["side"] == "low"
    assert result["laplacian"]["test"]["accuracy"] > 0.85
    assert (tmp_path / "runs/blur/blur.html").read_text().count("data:image/svg") == 2 * 3
    marked = rows(tmp_path / "runs/blur/blurred.csv")
    assert [row["blurred"] for row in marked] == ["0"] * 4 + ["1"] * 4
    chosen, _ = select(mine, 8, "--sharp", tmp_path / "runs/blur/filter.json")
    assert sorted(name for name, _, _ in chosen) == [f"sharp-{letter}.png" for letter in "abcd"]


@pytest.mark.parametrize("at_source_size", [True, False])
def test_a_filter_by_uncertainty_looks_at_the_size_that_it_was_fitted_at(
    tiny_model, tmp_path, at_source_size
):
    model, rng = load_model(tiny_model), np.random.default_rng(0)
    for number in range(6):
        cv2.imwrite(
            str(tmp_path / f"{'abcdef'[number]}.png"),
            rng.integers(40 * number + 9, size=(150, 200, 3), dtype=np.uint8),
        )
    pool, uncertainty = model.footage(tmp_path, Diagnostics()), Uncertainty(model)
    size = Letterbox((200, 150), (224, 160), zoom=1) if at_source_size else model.size
    windows = [next(windows_of(each, size, model.context)) for each in pool]
    values = np.array([value for _, value in uncertainty.of(windows)])
    cut = blur.Cut("high", float(np.median(values)))
    fitted = blur.BlurFilter("uncertainty", cut, model.identity(), at_source_size)
    chosen = selection.select(model, pool, 6, LabelledFrames(), Diagnostics(), fitted).choices
    assert sorted(pool.index(each.footage) for each in chosen) == list(
        np.flatnonzero(values < cut.threshold)
    )
