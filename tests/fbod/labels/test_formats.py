"""Every label format: real exports, one data set written in all, and files that are broken."""

import json
import shutil
import unicodedata
from typing import get_args

import cv2
import numpy as np
import pytest
from PIL import Image

from fbod import InputError, read_dataset
from fbod.diagnostics import Diagnostics
from fbod.labels.assembly import Layout
from fbod.labels.formats import FORMATS, FormatName
from fbod.labels.reading import Conventions, read_labels, read_splits
from fbod.media.footage import read_image
from tests import label_writers as writers
from tests.conftest import real_data
from tests.label_writers import WRITERS, put, random_reels

EVERY_FORMAT = pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)
WITH_SAMPLES = {"matlab", "anti-uav", "drone-vs-bird", "nps-drones", "visdrone"}
REAL_EXPORTS = {
    "cvat-video-zebras.xml": "cvat",
    "cvat-video-outside.xml": "cvat",
    "cvat-images.xml": "cvat",
    "coco-cvat.json": "coco",
    "coco-roboflow.json": "coco",
    "mot-cvat": "mot",
    "yolo-roboflow": "yolo",
    "labelimg-voc.xml": "voc",
    "labelme.json": "labelme",
    "label-studio.json": "label-studio",
}


def table(root, **layout):
    """Return each clip's labelled frames, with their boxes."""
    return {
        (split, clip.name): {
            int(frame): [
                (*box["corners"].round(3).tolist(), box["name"])
                for box in clip.boxes[clip.boxes["frame"] == frame]
            ]
            for frame in clip.frames
        }
        for split, clips in read_splits(
            root, Layout(**layout), Diagnostics(), Conventions()
        ).items()
        for clip in clips
    }


def expected_table(reels):
    return {(reel.split, reel.name): dict(enumerate(reel.frames)) for reel in reels}


def stated(path):
    return read_labels(path, Layout(), Diagnostics())[2]


def test_every_format_has_a_name_in_the_experiment_file_and_a_writer_here():
    assert set(FORMATS) == set(get_args(FormatName)) == {*WRITERS.values(), *WITH_SAMPLES}


@pytest.mark.parametrize(("name", "kind"), REAL_EXPORTS.items())
def test_real_exports_give_their_expected_values(name, kind):
    folder, diagnostics = real_data("label-forms"), Diagnostics()
    files = json.loads((folder / "expected.json").read_text())["files"]
    (expected,) = (values for key, values in files.items() if key.startswith(name))
    assert len(files) == len(REAL_EXPORTS)
    _, found, annotations = read_labels(folder / name, Layout(), diagnostics)
    boxes = [
        (a, frame, b)
        for a in annotations
        for frame, own in a.frames.items()
        for b in own
        if not b.point
    ]
    first, frame, box = boxes[0]
    scale = (first.size or (640, 640)) * 2 if first.relative else 1
    assert found == [kind]
    assert len(boxes) == expected.get("boxes_with_one_annotation_per_task", expected["boxes"])
    assert np.multiply(box.corners, scale) == pytest.approx(expected["first_box"], abs=1e-3)
    assert (box.name, frame) == (expected["first_label"], expected.get("first_frame", 0))
    assert len(annotations) == expected.get("images", 1)
    if kind == "label-studio":
        assert "Left out 1 further annotations of one task." in diagnostics.notes


@pytest.mark.slow
def test_bccd_has_its_published_counts_and_is_taken_for_stills():
    folder = real_data("bccd")
    dataset, expected = read_dataset(folder), json.loads((folder / "expected.json").read_text())
    roles = dataset.train, dataset.selection, dataset.test
    for clips, counts in zip(roles, expected["splits"].values(), strict=True):
        classes = np.bincount(np.concatenate([clip.boxes["class"] for clip in clips]))
        assert (len(clips), classes.tolist()) == (counts["images"], [*counts["per_class"].values()])
    assert dataset.stills


@EVERY_FORMAT
@pytest.mark.parametrize("seed", range(3))
def test_one_data_set_gives_the_same_table_in_every_format(write, seed, tmp_path):
    reels, root = random_reels(seed), tmp_path / "my vögel"
    write(root, reels)
    for folder in [root, *filter(lambda path: path.is_dir(), root.rglob("*"))]:
        for stray in (".DS_Store", "._a.xml", "._a.json", "Thumbs.db", "~$labels.csv"):
            (folder / stray).write_bytes(b"\0\5\26")
    put(root / "__MACOSX" / "gt.txt", "not labels")
    assert table(root) == expected_table(reels)
    assert f"in the {WRITERS[write]} format" in read_dataset(root).notes[0]


@EVERY_FORMAT
def test_a_spoilt_label_file_is_refused_by_name_or_read_but_never_crashes(write, tmp_path):
    write(tmp_path, random_reels(0))
    paths = sorted({labels.origin for labels in stated(tmp_path) if labels.origin.suffix != ".jpg"})
    rng, refused = np.random.default_rng(0), 0
    for _ in range(30):
        path = paths[rng.integers(len(paths))]
        whole = path.read_bytes()
        at = rng.integers(len(whole))
        junk = [b"", b"NaN", b"-", b"1e999", b'"', b"null", b"\xff", b"[]", b",", b"9" * 30]
        rest = whole[at + rng.integers(6) :] if rng.random() < 0.8 else b""
        path.write_bytes(whole[:at] + junk[rng.integers(len(junk))] + rest)
        try:
            dataset = read_dataset(tmp_path)
            assert all(np.isfinite(clip.boxes["corners"]).all() for clip in dataset.train)
        except InputError as error:
            refused += 1
            assert str(tmp_path) in str(error)
        path.write_bytes(whole)
    assert refused > 5


def test_names_match_whichever_way_their_accents_are_stored(tmp_path):
    writers.coco(tmp_path, reels := random_reels(0))
    for path in list(tmp_path.rglob("*.jpg")):
        path.rename(path.with_name(unicodedata.normalize("NFD", path.name).upper()))
    assert sorted(map(len, table(tmp_path).values())) == sorted(len(r.frames) for r in reels)


@pytest.mark.parametrize(
    ("separator", "encoding", "decimal"),
    [(";", "cp1252", ","), ("\t", "utf-16", "."), (",", "utf-8-sig", ".")],
)
def test_a_csv_as_spreadsheets_save_it(tmp_path, separator, encoding, decimal):
    writers.spreadsheet(tmp_path, reels := random_reels(1))
    head, *rows = (line.split(",") for line in (tmp_path / "labels.csv").read_text().splitlines())
    rows = [[f"{cell}{decimal}0" if cell.isdecimal() else cell for cell in row] for row in rows]
    lines = [["Birds, by frame"], [], [f" {name.upper()}" for name in head], *rows, [""] * 7]
    text = "\r\n".join(separator.join(line) for line in lines)
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    assert table(tmp_path) == expected_table(reels)


def test_cvat_moves_boxes_between_key_frames_until_they_are_outside(tmp_path):
    keys = [(2, 0, 0), (8, 0, 30), (12, 1, 30), (16, 0, 5)]
    boxes = "".join(
        f'<box frame="{n}" outside="{gone}" xtl="{x}" ytl="0" xbr="{x + 4}" ybr="4"/>'
        for n, gone, x in keys
    )
    meta = (
        "<start_frame>2</start_frame><stop_frame>18</stop_frame><frame_filter>step=2</frame_filter>"
    )
    text = f"<annotations><meta><job>{meta}</job></meta><track>{boxes}</track></annotations>"
    put(tmp_path / "annotations.xml", text)
    writers.Reel("", "only", (64, 64), [[]] * 20).write_video(tmp_path)
    lefts = {n: [b[0] for b in own] for n, own in table(tmp_path)["train", "only"].items()}
    assert lefts == {2: [0], 4: [10], 6: [20], 8: [30], 10: [30], 12: [], 14: [], 16: [5], 18: []}


def test_polygons_and_turned_boxes_become_the_box_around_them(tmp_path):
    shapes = (
        '<polygon points="1,9;5,2;7,4"/><box xtl="0" ytl="4" xbr="10" ybr="6" rotation="90"/>'
        '<ellipse cx="5" cy="5" rx="1" ry="2"/><points points="1,1"/>'
    )
    put(tmp_path / "a.xml", f'<annotations><image name="a.jpg">{shapes}</image></annotations>')
    corners = [box.corners for box in stated(tmp_path)[0].frames[0]]
    assert corners == pytest.approx(
        np.array([(1, 2, 7, 9), (4, 0, 6, 10), (4, 3, 6, 7), (1, 1, 1, 1)])
    )


def test_two_formats_in_one_folder_need_a_choice(tmp_path):
    for write in (writers.voc, writers.spreadsheet):
        write(tmp_path, reels := random_reels(0))
    with pytest.raises(InputError, match=r"csv \(labels\.csv\), voc .*data\.format"):
        read_dataset(tmp_path)
    assert table(tmp_path, format="csv") == table(tmp_path / "labels.csv") == expected_table(reels)


def photographs(root, count, first=0):
    rng = np.random.default_rng(first)
    for number in range(first, first + count):
        put(root / f"IMG_{number:04}.xml", writers.voc_xml((0, 0), [(1, 1, 9, 9, "bird")]))
        image = cv2.resize(rng.integers(0, 256, (4, 4, 3), np.uint8), (48, 32))
        cv2.imwrite(str(root / f"IMG_{number:04}.jpg"), image)


def test_numbered_photographs_are_stills_and_keep_their_split_as_more_come(tmp_path):
    def roles():
        dataset = read_dataset(tmp_path)
        assert dataset.stills
        return {c.name: r for r in ("train", "selection", "test") for c in getattr(dataset, r)}

    photographs(tmp_path, 30)
    before = roles()
    photographs(tmp_path, 30, first=30)
    assert before.items() < roles().items()
    assert set(before.values()) == {"train", "selection", "test"}


def test_frames_of_one_clip_dealt_out_among_splits_are_refused(tmp_path):
    writers.labelme(
        tmp_path, [writers.Reel(r.split, r.name, r.size, r.frames * 2) for r in random_reels(0)]
    )
    for number in (1, 3):
        for path in tmp_path.glob(f"train/mast 1_{number:06}.*"):
            shutil.move(path, tmp_path / "test")
    with pytest.raises(InputError, match="frames of one clip in two splits"):
        read_dataset(tmp_path)
    assert read_dataset(tmp_path, stills=True).stills


@pytest.mark.parametrize(("size", "corner"), [((32, 48), (0, -1)), ((48, 32), (0, 0))])
def test_exif_rotation_is_applied_if_the_labelling_tool_applied_it(tmp_path, size, corner):
    pixels, exif = np.zeros((32, 48, 3), np.uint8), Image.Exif()
    pixels[:8, :8], exif[0x0112] = 255, 6  # to be shown turned clockwise
    Image.fromarray(pixels).save(tmp_path / "a.JPG", exif=exif)
    put(tmp_path / "a.xml", writers.voc_xml(size, []))
    footage = read_splits(tmp_path, Layout(), Diagnostics(), Conventions())["train"][0].footage
    (image,) = footage.read([0])
    assert footage.size == image.shape[1::-1] == size
    assert image[corner].min() > 200


def test_thermal_images_use_their_whole_range_and_a_cut_short_one_is_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.array([[7000, 7100], [7400, 7000]], np.uint16))
    assert read_image(tmp_path / "a.png")[..., 1].tolist() == [[0, 64], [255, 0]]
    whole = cv2.imencode(".jpg", random_reels(0)[0].images()[0])[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(InputError, match=r"a\.jpg: cannot be read"):
        read_image(tmp_path / "a.jpg")


def test_difficult_boxes_are_not_trained_on_and_are_marked_for_the_metrics(tmp_path):
    photographs(tmp_path, 30)
    for path in tmp_path.glob("*.xml"):
        hard = writers.voc_xml((0, 0), [(9, 9, 20, 20, "bird")], "<difficult>1</difficult>")
        path.write_text(path.read_text().replace("</annotation>", hard[hard.index("<object>") :]))
    dataset = read_dataset(tmp_path)
    assert {len(clip.objects) for clip in dataset.train} == {1}
    assert dataset.test[0].boxes["ignored"].tolist() == [False, True]
    assert not dataset.graded


ENTITIES = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(9))
ALIASES = "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}*a{n}]}}\n" for n in range(12))
COCO = '{"images": [{"id": 1, "file_name": "a"}], "categories": [{"id": 1, "name": "b"}], '
BOX = 'xtl="0" ytl="0" xbr="1" ybr="1"'
BROKEN = [
    ("a.json", COCO + '"annotations": [{"ima', "Unterminated string"),
    (
        "a.json",
        COCO + '"annotations": [{"image_id":1,"category_id":1,"bbox":[0,NaN,1,1]}]}',
        "finite",
    ),
    ("a.json", COCO + '"annotations": [{"image_id":2,"category_id":1}]}', "unlisted image"),
    ("a.json", "[" * 100_000, "nested too deeply"),
    ("a.json", '{"shapes": [{"label": "a", "points": [[1, 1], [NaN, 2]]}]}', "finite"),
    ("a.xml", "<annotations><track>", "no element found"),
    (
        "a.xml",
        f'<!DOCTYPE a [<!ENTITY a0 "ha">{ENTITIES}]><annotations>&a9;</annotations>',
        "amplif",
    ),
    (
        "a.xml",
        f'<annotations><track><box frame="0" {BOX}/><box frame="9e6" {BOX}/></track></annotations>',
        "more than the limit",
    ),
    ("data.yaml", f"a0: &a0 {{x: 1}}\n{ALIASES}names: [a]", "aliases"),
    ("a.txt", "0 0.5 nan 0.1 0.1", "finite"),
    ("a.txt", "0 320 240 50 50", "not in shares"),
    ("gt.txt", "1,1,nan,1,1,1", "finite"),
    ("gt.txt", "1,1,,1,1,1,1,1,1", "finite"),
    ("a.csv", "video,frame,x1,y1,x2,y2\n\na,1,2,3,NaN,5", "line 3: .*finite"),
    ("a.csv", "video;frame;x1;y1;x2;y2\na;1;1,204;3;1300;5", "line 2: 1,204 may have"),
    ("a.csv", "video,frame,x1,y1,x2,y2\na,1e12,2,3,4,5", "line 2: frame"),
]


@pytest.mark.parametrize(("name", "text", "cause"), BROKEN, ids=[case[2] for case in BROKEN])
def test_a_broken_file_is_named_with_its_cause(tmp_path, name, text, cause):
    put(tmp_path / name, text)
    if name == "data.yaml":
        put(tmp_path / "a.txt", "0 0.5 0.5 0.1 0.1")
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_dataset(tmp_path)


def test_an_emptied_file_among_good_ones_is_not_passed_over(tmp_path):
    writers.coco(tmp_path, random_reels(0))
    (tmp_path / "annotations/instances_val2017.json").write_bytes(b"")
    with pytest.raises(InputError, match=r"instances_val2017\.json"):
        read_dataset(tmp_path)


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.json").open("w") as file:
        file.write(COCO)
        file.truncate(2**30)
    with pytest.raises(InputError, match=r"a\.json: larger than the limit of 512 MiB"):
        read_dataset(tmp_path)
