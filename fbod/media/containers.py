"""Telling a video file that was cut short, which a decoder takes for one that ends there."""

from pathlib import Path

MATROSKA = bytes.fromhex("1a45dfa3")
SEGMENT = bytes.fromhex("18538067")
MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide")


def is_cut_short(path: Path) -> bool:
    """MP4, AVI and Matroska say how many bytes they have. Streams do not."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(256)
        if start.startswith(b"RIFF"):
            return size < int.from_bytes(start[4:8], "little") < 2**32 - 1
        if start.startswith(MATROSKA) and (at := start.find(SEGMENT) + 4) > 4:
            length = start[at : at + 8]  # all ones where a live recorder could not know it
            return length[0] == 1 and size < at + 8 + int.from_bytes(length[1:]) < 2**56 - 1
        end = 0
        while start[4:8] in MP4_BOXES and (box := int.from_bytes(start[:4])):
            end += max(8, int.from_bytes(start[8:16]) if box == 1 else box)
            file.seek(min(end, size))
            start = file.read(16)
        return end > size
