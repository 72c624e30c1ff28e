"""The command as a process: its last words, signals, odd names, and its share of the machine."""

import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import psutil
import pytest
import torch

import fbod
from benchmarks.faults import survivors
from fbod.runtime.device import best_device
from search.config.experiment import load_experiment
from search.offline import OFFLINE
from search.worker.resources import Machine, allocate
from tests import services
from tests.label_writers import Reel, put
from tests.searching import COMMAND, cut_short, fresh_command, rows, stored_search, write_experiment

pytestmark = pytest.mark.slow
LATIN = os.fsdecode(b"caf\xe9")
WAITING = """
import pathlib, re, torch
from torch import nn
from fbod.models import HeatMapDetector, register_model

@register_model("waits")
class Waits(HeatMapDetector):
    stride = 1

    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(8, 5, 1)

    def maps(self, inputs):
        pathlib.Path(__file__).with_name("waiting").touch()
        re.match("(a*)*b", "a" * 99)
"""


def start(*arguments, **options):
    """A shell's background job would inherit an ignored Ctrl-C."""
    with_signals = ["env", "--default-signal", *COMMAND, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen(with_signals, **pipes, **options)


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)


def test_version_and_short_help():
    assert fresh_command("--version").stdout == f"fbod-search {version('fbod-search')}\n"
    assert fresh_command("-h").stdout == fresh_command("--help").stdout
    assert "--tile" in fresh_command("detect", "-h").stdout
    assert "Missing argument" in fresh_command("detect", status=2).stderr


def test_no_library_has_the_last_word(tiny_model, tmp_path):
    assert fresh_command("export", tiny_model, "--output", tmp_path / "a.onnx").stderr == ""


def test_a_bug_ends_in_one_line_and_can_be_looked_into(tiny_model, tmp_path):
    put(tmp_path / "bug.py", "from fbod.trained import model\nmodel.read_json = lambda _: {}['x']")
    arguments = ["evaluate", tiny_model, tmp_path, "--plugin", tmp_path / "bug.py"]
    (line,) = fresh_command(*arguments, status=1).stderr.splitlines()
    assert line.startswith("error: unexpected KeyError")
    debugging = os.environ | {"FBOD_SEARCH_DEBUG": "1"}
    assert "Traceback" in fresh_command(*arguments, status=1, env=debugging).stderr


@pytest.fixture
def waiting(tmp_path):
    put(tmp_path / "waits.py", WAITING)
    return write_experiment(tmp_path, plugins=["waits.py"], model="waits")


def test_sigterm_in_a_search_gives_no_stack_dump(waiting, tmp_path):
    process = start(waiting, cwd=tmp_path)
    wait_until((tmp_path / "waiting").exists, process)
    family = process.children(recursive=True)
    process.terminate()
    printed, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (143, "Stopped by SIGTERM.\n")
    assert "The same command goes on" in printed
    assert survivors(family, time.time()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_among_the_imports_gives_no_traceback(waiting, tmp_path, number):
    process = start(waiting, cwd=tmp_path)
    wait_until(lambda: any("libtorch" in each.path for each in process.memory_maps()), process)
    process.send_signal(number)
    assert process.communicate(timeout=60)[1] == f"Stopped by {number.name}.\n"
    assert process.returncode == 128 + number


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_dry_run_leaves_no_process(waiting, tmp_path, number):
    process = start(waiting, "--dry-run", cwd=tmp_path)
    wait_until((tmp_path / "waiting").exists, process)
    family = process.children(recursive=True)
    process.send_signal(number)
    left = survivors([process, *family], time.time() - 75)  # which leaves them 15 s
    for each in left:
        each.kill()
    process.communicate()
    assert left == []


def test_if_ray_does_not_start_in_time_the_command_says_so(tmp_path):
    no_time = os.environ | {"RAY_gcs_server_port_wait_time_s": "0"}
    done = fresh_command(write_experiment(tmp_path), cwd=tmp_path, env=no_time, status=2)
    assert done.stderr.startswith("error: Ray does not start.")
    assert len(done.stderr.splitlines()) == 1


def test_ui_mends_a_damaged_database_and_says_when_its_server_dies(tmp_path):
    folder, port = stored_search(3, tmp_path), services.free_port()
    cut_short(folder / "mlflow.db")
    process = start("ui", folder, "--port", port)
    try:
        assert f":{port}/" in process.stdout.readline()
        run = services.ask(port, f"/api/2.0/mlflow/runs/get?run_id={rows(folder)[0]['run_id']}")
        assert run["run"]["info"]["status"] == "FINISHED"
    finally:
        for each in process.children(recursive=True):
            each.kill()
    assert "MLflow's server has stopped" in process.communicate(timeout=60)[1]
    assert process.returncode == 2


def test_names_in_latin_1_or_with_escapes_go_through_a_whole_search(tiny_folder, tmp_path):
    data = shutil.copytree(tiny_folder, tmp_path / LATIN)
    for path in list(data.glob("*/*/*")):
        odd = {"train_1": LATIN, "test_0": LATIN + "2", "test_1": "\x1b[2Jred"}
        for old, new in odd.items():
            if path.name.startswith(old):
                path.rename(path.with_name(path.name.replace(old, new)))
    printed = fresh_command("inspect", data, cwd=tmp_path).stdout
    assert r"caf\xe92" in printed
    assert r"\x1b[2Jred" in printed

    fresh_command("init", data, cwd=tmp_path)
    short = ["--set=training={prior_epochs: 0, epochs: 6}", "--set=strategies=[all-samples]"]
    done = fresh_command(
        "experiments.yaml", *short, "--set=search.seeds=0", "--output=out", cwd=tmp_path
    )
    assert done.stderr == ""
    assert load_experiment(tmp_path / "out/best/experiment.yaml").data.path == data

    best = shutil.copytree(tmp_path / "out/best", data / "best")
    outputs = ["--output", data / "a.csv", "--annotated", data / f"{LATIN}.mp4", "--confidence=0"]
    assert fresh_command("detect", best, data / f"videos/test/{LATIN}2.mp4", *outputs).stderr == ""
    assert b"caf\xe92.mp4" in (data / "a.csv").read_bytes()


def test_a_track_far_past_its_video_is_refused_before_it_is_laid_out(cli, tmp_path):
    Reel("", "clip", (96, 64), [[]] * 12).write_video(tmp_path / "data")
    box = '<box frame="{}" xtl="1" ytl="1" xbr="9" ybr="9" outside="0"/>'
    track = f'<track label="bird">{box.format(0)}{box.format(4_900_000)}</track>'
    put(tmp_path / "data/annotations.xml", f"<annotations>{track}</annotations>")
    limited = ["prlimit", f"--data={2**31}", *COMMAND, "inspect", "data"]
    done = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True)
    assert "frame 12 of clip is labelled" in done.stdout


def test_export_checks_the_detections_too(cli, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "fbod.trained.export.nms_by_class", lambda rows, *_: rows[:, 4].argsort()[:9]
    )
    assert "detections" in cli("export", tiny_model, "--output", "a.onnx", status=2).err
    assert not (tmp_path / "a.onnx").exists()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/pod/box", {"pod/cpu.max": "150000 100000", "pod/box/cpu.max": "max 100000",
                         "pod/box/memory.max": str(2**31), "pod/memory.max": "max"}),
        ("4:memory:/box\n1:cpu,cpuacct:/not/mounted",
         {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000",
          "memory/box/memory.limit_in_bytes": str(2**31)}),
    ],
    ids=["cgroup 2", "cgroup 1"],
)  # fmt: skip
def test_a_containers_limits_are_read(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        put(tmp_path / name, text + "\n")
    monkeypatch.setattr("fbod.runtime.limits.CGROUPS", tmp_path)
    monkeypatch.setattr("fbod.runtime.limits.MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert Machine.here().cores == 1
    assert Machine.here().memory < 2**31


@pytest.mark.parametrize(
    ("sections", "gigabytes", "slots"),
    [({}, 100, 64), ({}, 4, 4), ({}, 0.1, 1), ({"model": "fbod-net"}, 64, 2)],
)
def test_no_more_trials_run_than_memory_has_room_for(tmp_path, sections, gigabytes, slots):
    experiment = load_experiment(write_experiment(tmp_path, resources={"cpus": 1}, **sections))
    assert allocate(experiment, [Machine(64, 0, gigabytes * 1e9)], (672, 384)).slots == slots


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where CUDA does not start")
@pytest.mark.parametrize("opens", [False, True])
def test_a_card_that_is_listed_but_unusable_means_the_cpu(monkeypatch, caplog, opens):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: opens)
    assert Machine.here().gpus == opens
    assert best_device().type == "cpu"
    assert "The GPU cannot be used, so this runs on the CPU" in caplog.text


def test_without_a_c_compiler_compiling_falls_back(tmp_path):
    code = (
        "import torch; from fbod.inference.runner import compiled_if_possible\n"
        "x, square = torch.ones(3, requires_grad=True), compiled_if_possible(lambda x: x * x + x)\n"
        "for _ in range(2): square(x).sum().backward()\n"
        "print(x.grad.tolist())"
    )
    bare = os.environ | {"PATH": "", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=bare, capture_output=True, text=True)
    assert done.stdout == "[6.0, 6.0, 6.0]\n"
    assert done.stderr.count("torch.compile failed") == 1


def test_matlab_labels_without_their_reader_say_how_to_get_it(tiny_folder, tmp_path, monkeypatch):
    shutil.copy(tiny_folder / "videos/train/train_0.mp4", tmp_path)
    put(tmp_path / "train_0_LABELS.mat", "MATLAB")
    monkeypatch.setitem(sys.modules, "matio", None)
    with pytest.raises(fbod.InputError, match=r"C compiler.*\[matlab\]"):
        fbod.read_dataset(tmp_path)


HOST = """
import gc, os, random, signal, sys, warnings
import cv2, numpy as np, torch, torchvision

def state():
    return (
        gc.get_threshold(), dict(os.environ), torch.get_num_threads(), cv2.getNumThreads(),
        torch.backends.cudnn.benchmark, torch.get_rng_state().tolist(), random.getstate(),
        np.random.get_state()[1].tolist(), signal.getsignal(signal.SIGTERM),
    )

before = state()
import fbod, search, strategies
list(fbod.load_model(sys.argv[1]).detect(sys.argv[2] + "/videos/test/test_0.mp4"))
fbod.train(fbod.read_dataset(sys.argv[2]), epochs=1, batch_size=8)
print([number for number, (a, b) in enumerate(zip(before, state())) if a != b])
"""


def test_the_library_leaves_its_host_process_as_it_was(tiny_model, tiny_folder):
    bare = {key: value for key, value in os.environ.items() if key not in OFFLINE}
    arguments = [sys.executable, "-c", HOST, tiny_model, tiny_folder]
    assert subprocess.check_output(arguments, env=bare, text=True) == "[]\n"


def test_a_worker_that_is_told_to_stop_is_not_a_trial_that_failed(tmp_path):
    slow = {"training": {"prior_epochs": 0, "epochs": 40, "batch_size": 8}}
    file = write_experiment(tmp_path, strategies=["all-samples"], search={"seeds": 0}, **slow)
    process = start(file, "--output", "out", cwd=tmp_path)
    wait_until((tmp_path / "out/trials/0/checkpoint.safetensors").exists, process)
    for each in process.children(recursive=True):
        if any(file.path.endswith("0/stall.txt") for file in each.open_files()):
            each.terminate()
            break
    else:
        pytest.fail("no worker has the trial")
    assert "Trying again" in process.communicate(timeout=120)[1]
    assert [row["status"] for row in rows(tmp_path / "out")] == ["complete"]
