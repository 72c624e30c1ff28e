"""How many live 1080p cameras one `detect` keeps up with."""

import http.server
import subprocess
import threading
import time
from argparse import Namespace
from contextlib import suppress
from itertools import count

import av

import fbod
from benchmarks.detect import RATE, default_model, in_hd
from benchmarks.measuring import COMMAND

SECONDS = 45


def run(options: Namespace) -> dict:
    dataset = fbod.read_dataset(options.data)
    model, video = default_model(dataset, options.work), in_hd(dataset.test, options.work)
    with av.open(video) as file:
        starts = [packet.pos for packet in file.demux(video=0) if packet.pos]
    content = video.read_bytes()

    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            began = time.monotonic()
            with suppress(OSError):
                for number, (start, end) in enumerate(zip([0, *starts], starts, strict=False)):
                    time.sleep(max(0, began + number / RATE - time.monotonic()))
                    self.wfile.write(content[start:end])

        def log_message(self, *_: object) -> None:
            pass

    figures = {}
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for cameras in count(3):
            addresses = [f"http://127.0.0.1:{server.server_port}/{n}" for n in range(cameras)]
            table = options.work / f"{cameras}-cameras.csv"
            command = [*COMMAND, "detect", model, *addresses, "--no-tile", "--output", table]
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            time.sleep(SECONDS)
            process.terminate()
            figures[f"{cameras} cameras"] = process.communicate()[0].splitlines()
            if any("dropped" in line for line in figures[f"{cameras} cameras"]):
                server.shutdown()
                return figures
    return figures
