"""Exports as tools and this field's data sets write them, each against its right values."""

import json
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest

import fbod
from fbod import InputError, read_dataset
from fbod.diagnostics import Diagnostics
from fbod.labels.assembly import Layout
from fbod.labels.reading import Conventions, read_splits
from tests.fbod.labels.test_formats import table
from tests.label_writers import Reel, put
from tests.searching import cut_short

USUAL = (20, 17, 28, 23)
CENTRAL = (57.6, 28.8, 70.4, 35.2)
SMALL, SQUARE = (10, 10, 14, 14), (64, 16, 72, 24)
# Clips, frames and boxes, then a frame of the first clip and its first box.
RIGHT = {
    "anti-uav": (4, 80, 60, 2, USUAL),
    "ard-mav-from-one": (4, 60, 60, 2, USUAL),
    "coco-cvat-mask-and-rotation": (1, 1, 2, 0, SMALL),
    "cvat-for-images-of-video-docs-layout": (1, 3, 3, 2, (1, 1, 5, 5)),
    "cvat-job-docs-layout": (1, 55, 1, 0, SMALL),
    "cvat-jobs-overlap": (1, 100, 2, 50, SMALL),
    "cvat-stray-mat": (1, 100, 1, 0, SMALL),
    "cvat-yolo-track": (4, 80, 60, 2, USUAL),
    "drone-vs-bird": (4, 80, 60, 2, USUAL),
    "label-studio-ceil-one-more": (1, 100, 11, 89, SQUARE),
    "label-studio-ellipse": (1, 1, 1, 0, (60.16, 28.16, 67.84, 35.84)),
    "label-studio-rate": (4, 120, 104, 25, (110, 40, 118, 46)),
    "label-studio-upload-name": (1, 100, 1, 0, SQUARE),
    "label-studio-vfr-mkv": (1, 100, 1, 60, SQUARE),
    "label-studio-video-rotation-8px-square": (1, 100, 1, 0, (56, 16, 64, 24)),
    "mot-cvat-with-images-and-video": (1, 3, 3, 55, SMALL),
    "mot-mkv-with-sound": (1, 250, 250, 1, (1, 20, 11, 30)),
    "nps-drones": (4, 60, 60, 2, USUAL),
    "roboflow-coco-clips": (4, 80, 60, 2, USUAL),
    "sod4sb-hidden-test": (16, 16, 16, 0, USUAL),
    "test-in-a-file-name": (9, 108, 108, 0, (29, 23, 39, 33)),
    "tracknet-points": (4, 80, 60, 2, (20, 16, 28, 24)),
    "visdrone-as-mot": (4, 80, 60, 2, USUAL),
    "visdrone-vid": (4, 80, 60, 2, USUAL),
    "voc-cvat": (1, 1, 1, 0, SMALL),
    "yolo-cvat-project-same-stems": (2, 2, 2, 0, CENTRAL),
    "yolo-cvat-video-beside-labels": (1, 100, 10, 10, CENTRAL),
    "yolo-labels-folder": (4, 80, 60, 2, USUAL),
    "yolo-pose": (4, 80, 60, 2, USUAL),
    "yolo-two-class-orders": (2, 2, 2, 0, CENTRAL),
    "yolo-yaml-splits": (2, 2, 2, 0, CENTRAL),
}


@pytest.fixture
def labels(ordinary):
    return ordinary / "labels"


def boxes_in(found):
    return [box for frames in found.values() for own in frames.values() for box in own]


@pytest.mark.parametrize("name", RIGHT)
def test_each_gives_its_right_values(labels, name):
    found, (*counts, frame, box) = table(labels / name, box=8), RIGHT[name]
    first = found[min(found, key=lambda key: (key[0] != "train", key[1]))]
    assert [len(found), sum(map(len, found.values())), len(boxes_in(found))] == counts
    assert first[frame][0][:4] == pytest.approx(box, abs=0.05)


@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("yolo-yaml-splits", {"train": 1, "val": 1}),
        ("yolo-cvat-project-same-stems", {"train": 1, "val": 1}),
        ("test-in-a-file-name", {"train": 9}),
        ("sod4sb-hidden-test", {"train": 12, "val": 4}),
        ("visdrone-vid", {"train": 2, "val": 1, "test": 1}),
        ("anti-uav", {"train": 2, "val": 1, "test": 1}),
    ],
)
def test_each_has_the_splits_that_it_names(labels, name, splits):
    assert Counter(split for split, _ in table(labels / name)) == splits


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("visdrone-as-mot", {"1": 30, "4": 30}),
        ("visdrone-vid", {"1": 30, "4": 30}),
        ("yolo-two-class-orders", {"bird": 1, "drone": 1}),
        ("ard-mav-from-one", {"Drone": 60}),
    ],
)
def test_each_has_its_own_class_names(labels, name, classes):
    assert Counter(box[4] for box in boxes_in(table(labels / name))) == classes


def test_cvats_masks_are_objects_and_its_boxes_turn(labels):
    root = labels / "coco-cvat-mask-and-rotation"
    ((clip,),) = read_splits(root, Layout(), Diagnostics(), Conventions()).values()
    assert clip.objects["corners"].round(3).tolist() == [list(SMALL), [48, 22, 52, 42]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("roboflow-leak", "frames of one clip in two splits"),
        ("cvat-wrong-video-fallback", "found no video or images of clip runway.mp4"),
        ("tracknet-points", "Set data.box"),
    ],
)
def test_refusals(labels, name, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(labels / name)


def test_a_hidden_test_set_is_left_out_with_a_note(labels):
    assert "5 images of a test file" in " ".join(read_dataset(labels / "sod4sb-hidden-test").notes)


def test_the_parts_of_a_recording_are_cut_once_in_time(labels):
    dataset = read_dataset(labels / "one-recording-in-parts")
    names = [clip.name for clip in dataset.train + dataset.selection + dataset.test]
    assert (names, len(dataset.test)) == (sorted(names), 3)
    assert "show one scene" in " ".join(dataset.notes)


def test_mot_with_decimal_commas(tmp_path):
    Reel("", "clip", (96, 64), [[]] * 3).write_video(tmp_path)
    put(tmp_path / "gt/gt.txt", "1;1;10,5;12,25;12;11,5;1;1;1")
    assert boxes_in(table(tmp_path)) == [(10.5, 12.25, 22.5, 23.75, "1")]


def test_visdrones_ignored_regions_hold_for_every_class(labels, tmp_path):
    root = shutil.copytree(labels / "visdrone-vid", tmp_path / "data")
    with next(root.glob("*test/annotations/*.txt")).open("a") as file:
        file.write("\n1,9,5,5,50,50,0,0,0,0\n")
    (clip,) = (dataset := read_dataset(root)).test
    assert dataset.names == ["1", "4"]
    assert clip.boxes[clip.boxes["crowd"]]["class"].tolist() == [0, 1]


def test_a_numbering_that_the_pictures_do_not_settle_is_asked_for(labels, tmp_path):
    root = shutil.copytree(labels / "nps-drones", tmp_path / "data")
    for path in root.glob("annotations/*"):  # fast boxes, with nothing in them
        put(path, "".join(f"{n},1,{9 * n},100,{9 * n + 8},106\n" for n in range(2, 15)))
    with pytest.raises(InputError, match=r"Set data\.first_frame"):
        table(root)
    assert min(table(root, first_frame=1)["train", "Clip_001"]) == 1


@pytest.mark.parametrize("name", ["cvat-yolo-track", "anti-uav", "drone-vs-bird", "yolo-pose"])
def test_a_zip_file_reads_as_its_folder_does(labels, tmp_path, name):
    archive = shutil.make_archive(tmp_path / "export", "zip", labels / name)
    assert table(tmp_path) == table(tmp_path / "export.zip") == table(labels / name)
    assert [path.name for path in tmp_path.iterdir()] == ["export.zip"]
    shutil.unpack_archive(archive, tmp_path)
    assert table(tmp_path) == table(labels / name)


def test_zipped_labels_find_the_video_beside_them(labels, tmp_path):
    root = shutil.copytree(labels / "cvat-job-docs-layout", tmp_path / "data")
    shutil.make_archive(root / "job", "zip", root / "job-1")
    shutil.rmtree(root / "job-1")
    assert table(root) == table(root / "job.zip") == table(labels / "cvat-job-docs-layout")
    cut_short(root / "job.zip")
    with pytest.raises(InputError, match=r"job\.zip: cannot be unpacked"):
        table(root)


def test_a_zip_file_writes_nothing_outside_the_cache(labels, tmp_path):
    root = shutil.copytree(labels / "voc-cvat", tmp_path / "data")
    with zipfile.ZipFile(root / "odd.zip", "w") as archive:
        archive.writestr("../" * 20 + str(tmp_path / "escaped.txt"), "text")
    assert len(table(root)) == 1
    assert not (tmp_path / "escaped.txt").exists()


def test_labels_never_attach_to_a_copy_with_boxes_drawn_in(labels, cli, tiny_model, tmp_path):
    root = shutil.copytree(labels / "test-in-a-file-name", tmp_path / "data")
    cli(
        "detect",
        tiny_model,
        root / "videos/c0.mp4",
        "--output=a.csv",
        "--annotated",
        root / "c0.mp4",
    )
    dataset = read_dataset(root)
    clips = dataset.train + dataset.selection + dataset.test
    assert {clip.footage.path.parent.name for clip in clips} == {"videos"}
    shutil.rmtree(root / ".written")
    with pytest.raises(InputError, match="could mean"):
        read_dataset(root)


def test_class_names_keep_their_spelling_through_select(labels, cli, tmp_path):
    dataset = read_dataset(labels / "ard-mav-from-one", ["DRONE"])
    fbod.train(dataset, epochs=1, batch_size=8).save(tmp_path / "model")
    pool = labels / "cvat-jobs-overlap/mast.mp4"
    cli(
        "select", "model", pool, "--count=1", "--output=a.csv", "--frames=out", "--include-labelled"
    )
    written = json.loads((tmp_path / "out/annotations/instances_default.json").read_text())
    assert [each["name"] for each in written["categories"]] == ["Drone"]


def drone_vs_bird(frames):
    rows = (
        [
            frame,
            len(boxes),
            *(v for x1, y1, x2, y2 in boxes for v in (x1, y1, x2 - x1, y2 - y1, "drone")),
        ]
        for frame, boxes in enumerate(frames)
    )
    return "clip.txt", "\n".join(" ".join(map(str, row)) for row in rows)


def nps_drones(frames):
    rows = ([frame, len(boxes), *np.ravel(boxes).astype(int)] for frame, boxes in enumerate(frames))
    return "clip.txt", "\n".join(",".join(map(str, row)) for row in rows)


def visdrone(frames):
    return "clip.txt", "\n".join(
        f"{frame},{track},{x1},{y1},{x2 - x1},{y2 - y1},1,3,0,2"
        for frame, boxes in enumerate(frames, start=1)
        for track, (x1, y1, x2, y2) in enumerate(boxes, start=1)
    )


def anti_uav(frames):
    rects = [
        [x1, y1, x2 - x1, y2 - y1] if own else []
        for own in frames
        for x1, y1, x2, y2 in own or [[0] * 4]
    ]
    return "clip.json", {"exist": [int(bool(own)) for own in frames], "gt_rect": rects}


def points(frames):
    rows = (
        f"{n},1,{own[0][0] + 4},{own[0][1] + 4}" if own else f"{n},0,0,0"
        for n, own in enumerate(frames)
    )
    return "clip_ball.csv", "\n".join(["Frame,Visibility,X,Y", *rows])


@pytest.mark.parametrize("write", [drone_vs_bird, nps_drones, visdrone, anti_uav, points])
@pytest.mark.parametrize("seed", range(12))
def test_random_boxes_come_back_as_they_were_written(tmp_path, write, seed):
    rng, most = np.random.default_rng(seed), 1 if write in (anti_uav, points) else 3

    def box():
        x, y, width, height = rng.integers(1, 30, 4).tolist()
        return (x, y, x + 8, y + 8) if write is points else (x, y, x + width, y + height)

    counts = rng.permutation([1, *rng.integers(most + 1, size=rng.integers(2, 9))])
    frames = [[box() for _ in range(count)] for count in counts]
    Reel("", "clip", (64, 64), frames).write_video(tmp_path)
    name, content = write(frames)
    put(tmp_path / "annotations" / name, content)
    (found,) = table(tmp_path, box=8).values()
    assert [[box[:4] for box in own] for own in found.values()] == frames


@pytest.mark.parametrize("name", ["nps-drones", "visdrone-vid"])
def test_one_file_of_several_under_a_title_is_read_and_a_spoilt_one_is_named(
    labels, tmp_path, name
):
    root = shutil.copytree(labels / name, tmp_path / "data")
    path = min(root.rglob("annotations/*00_00000_v.txt" if name[0] == "v" else "*_001.txt"))
    text = path.read_text()
    path.write_text("sep=;\nBoxes of 2024\n\n" + text.replace(",", ";"))
    assert table(root) == table(labels / name)
    path.write_text("n/a" + text[1:])
    with pytest.raises(InputError, match=path.name):
        table(root)
