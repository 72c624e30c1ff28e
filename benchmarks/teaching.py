"""What a review is worth. A script decides by the true labels, and presses the page's keys."""

import json
import shutil
import time
from argparse import Namespace
from pathlib import Path

import numpy as np

import fbod
from benchmarks.browser import opened, save
from benchmarks.measuring import run_command, write_experiment
from fbod.labels.clip import Clip
from fbod.media.boxes import overlaps

SEEDS = range(3)
SITE = [f"V_BIRD_{number:03}" for number in range(6, 16)]
SITE_DECISIONS, RAW_DECISIONS = 30, 50
SITE_STEPS, TEST_STEP = 2000, 3
RECALL = 0.8


def run(options: Namespace) -> dict:
    return {
        f"{part.__name__}, seed {seed}": part(options.data, options.work, seed)
        for part in (new_site, from_raw_video)
        for seed in SEEDS
    }


def new_site(data: Path, work: Path, seed: int) -> dict:
    """Review every other clip of a site that the model has not seen, and test on the rest."""
    dataset, home = fbod.read_dataset(data), work / f"site-{seed}"
    if not (earlier := work / f"birds-{seed}").exists():
        fbod.train(dataset, seed=seed).save(earlier)
    site = [clip for clip in dataset.test if clip.name in SITE]
    reviewed, others = site[::2], [clip.every(TEST_STEP) for clip in site[1::2]]
    review = reviewed_by_script(earlier, reviewed, home, SITE_DECISIONS)
    # The site's own labels stay out: the selection clips stand in as a test split.
    known = home / "known"
    for split, clips in {"train": dataset.train, "val": dataset.selection}.items():
        for clip in clips:
            for file in clip.footage.path.parent.glob(f"{clip.name}*"):
                (known / split).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, known / split)
    taught = fbod.read_dataset(known, corrections=review, groups=[])
    started = time.perf_counter()
    later = fbod.train(taught, weights=earlier, steps=SITE_STEPS, seed=seed)
    figures = {"seconds": time.perf_counter() - started}
    for name, model in {"before": fbod.load_model(earlier), "after": later}.items():
        matches = model.matches(others)
        found = matches.above(matches.cut_for_recall(RECALL))
        figures[f"false {name}"] = int((found["found_grade"] < 0).sum())
    return figures


def from_raw_video(data: Path, work: Path, seed: int) -> dict:
    """The README's second example, on the training clips without their labels."""
    dataset, home = fbod.read_dataset(data), work / f"raw-{seed}"
    clips, first = dataset.train + dataset.selection, home / "first"
    started = time.perf_counter()
    if not first.exists():
        run_command(
            "bootstrap", copied(clips, home), "--box", 26, "--output", first, "--seed", seed
        )
    review = reviewed_by_script(first, clips, home, RAW_DECISIONS)
    file = write_experiment(
        home / "site.yaml",
        data={"path": home / "videos", "corrections": review},
        model={"weights": first},
        strategies=["all-samples", "spl-bc"],
        search={"seed": seed, "seeds": 0},
    )
    run_command(file, "--output", home / "search")
    figures = {"seconds": time.perf_counter() - started}
    test = [clip.every(TEST_STEP) for clip in dataset.test]
    for name, folder in {"bootstrap": first, "reviewed": home / "search/best"}.items():
        figures[name] = fbod.load_model(folder).evaluate(test)["ap50"]
    return figures


def copied(clips: list[Clip], home: Path) -> Path:
    (home / "videos").mkdir(parents=True, exist_ok=True)
    for clip in clips:
        shutil.copy(clip.footage.path, home / "videos")
    return home / "videos"


def reviewed_by_script(model: Path, clips: list[Clip], home: Path, decisions: int) -> Path:
    """Accept a track that lies on labels, reject one that does not, and skip one that is mixed."""
    run_command("review", model, copied(clips, home), "--output", home / "review.html")
    labels = {clip.name: clip.objects for clip in clips}
    with opened(home / "review.html") as page:
        review = json.loads(page.evaluate("JSON.stringify(review)"))
        for track in review["tracks"][: review["shown"]]:
            own = labels[Path(review["files"][track["files"][0]]).stem]
            hits = [
                overlaps(np.float32(box), own["corners"][own["frame"] == frame]).max(initial=0)
                for frame, box in zip(track["frames"], track["boxes"], strict=True)
            ]
            share = np.mean(np.array(hits) > 0.2)
            page.keyboard.press("a" if share > 0.75 else "r" if share < 0.1 else "ArrowRight")
            if not (decisions := decisions - (not 0.1 <= share <= 0.75)):
                break
        return save(page, home / "review.csv")
