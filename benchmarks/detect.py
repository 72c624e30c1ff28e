"""`detect` on 720p video of one minute and of ten, and on a GPU the paper's network alone."""

from argparse import Namespace
from itertools import cycle, islice

import cv2
import torch

import fbod
from benchmarks.measuring import run_command, seconds
from fbod.media.video import Video
from fbod.synthetic.dataset import Synthetic

RATE, SIZE = 25, (672, 384)


def run(options: Namespace) -> dict:
    footage = Synthetic(train_clips=2, val_clips=1, test_clips=1, frames=25, size=(1280, 720))
    dataset = fbod.read_dataset(footage.folder())
    fbod.train(dataset, size=SIZE, epochs=60).save(model := options.work / "model")
    images = [image for *_, image in dataset.test[0].footage.play()]
    figures = {}
    for minutes in (1, 10):
        path, frames = options.work / f"{minutes}.mp4", minutes * 60 * RATE
        if not path.exists():
            video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), RATE, (1280, 720))
            for image in islice(cycle(images + images[::-1]), frames):
                video.write(image)
            video.release()
        timed = run_command("detect", model, path, "--output", options.work / "found.csv")
        figures[f"{minutes} min"] = {
            "frames a second": frames / timed.seconds,
            "MB": timed.driver_mb,
        }
    decoding = seconds(lambda: sum(1 for _ in Video.open(options.work / "1.mp4").play()))
    figures["decoding alone, frames a second"] = 60 * RATE / decoding
    if torch.cuda.is_available():
        figures["fbod-net alone, windows a second"] = network_alone()
    return figures


def network_alone() -> float:
    spec = fbod.ModelSpec("fbod-net")
    runner = fbod.TrainedModel(spec, SIZE, [spec.build().state_dict()]).runner()
    shape = runner.batch_size(SIZE), 5, 3, *SIZE[::-1]
    windows = torch.randint(256, shape, dtype=torch.uint8, device=runner.device)

    def batches(count: int) -> None:
        for _ in range(count):
            runner.candidates(windows)
        runner.executor.wait()

    batches(5)
    return 50 * len(windows) / seconds(lambda: batches(50))
