"""`fbod-search inspect`: a data set's counts and problems, and a contact sheet."""

import json
from pathlib import Path
from typing import Any

import cv2
from rich import box
from rich.console import Console
from rich.table import Table

from fbod.data.audit import Audit
from fbod.errors import printable
from fbod.storage.outputs import output
from search.report.pictures import contact_sheet
from search.wording import LISTED, first_few
from strategies.errors import InputError


def inspect(audit: Audit, sheet: Path, as_json: bool, console: Console) -> bool:
    """Return whether the data set is fit for a search."""
    found = audit.as_json() | {"contact_sheet": _draw(audit, sheet)}
    if as_json:
        print(json.dumps(found))
    else:
        _print(found, console)
    return not found["problems"]


def _draw(audit: Audit, sheet: Path) -> str | None:
    if not cv2.haveImageWriter(printable(sheet.name)):
        raise InputError(f"{sheet}: a contact sheet must end in .jpg or .png.")
    if (picture := contact_sheet(audit.clips)) is None:
        return None
    with output(sheet) as draft:
        draft.write_bytes(cv2.imencode(sheet.suffix, picture)[1].tobytes())
    return str(sheet)


def _print(found: dict[str, Any], console: Console) -> None:
    def listed(counts: dict[Any, Any]) -> str:
        return first_few([f"{name}: {count:,}" for name, count in counts.items()])

    table = Table("", "clips", "frames", "boxes", "empty frames", box=box.SIMPLE_HEAD)
    for part, prefix in (("splits", ""), ("roles", "used for ")):
        for name, counts in found[part].items():
            table.add_row(prefix + name, *(f"{count:,}" for count in counts.values()))
        table.add_section()
    if found["splits"]:
        console.print(table, soft_wrap=False)
        lines = {
            "Classes": listed(found["classes"]),
            "Grades": listed(found["grades"]),
            "Frame sizes": listed(found["frame_sizes"]) + f" ({found['stills']:,} stills)",
            "Box sides": listed(found["box_sides"]["source"]),
            "  at {}×{}".format(*found["size"]): listed(found["box_sides"]["resized"]),
            **{f"For {role}": first_few(found["clips"][role]) for role in list(found["clips"])[1:]},
            "Contact sheet": found["contact_sheet"],
        }
        console.print("\n".join(f"{name:15}{text}" for name, text in lines.items()), end="\n\n")
    else:
        console.print(
            "The labels hold {boxes:,} boxes in {frames:,} frames.".format(**found["stated"])
        )
    problems = found["problems"]
    for line in found["notes"] + [f"Problem: {problem}" for problem in problems[:LISTED]]:
        console.print(line)
    if len(problems) > LISTED:
        console.print(f"{len(problems) - LISTED} more problems are listed with --json.")
    console.print("A search would refuse this data set." if problems else "No problem found.")
