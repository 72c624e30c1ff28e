"""Tables that fit the line of LaTeX's `article`, with no package."""

import re
from dataclasses import dataclass

ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # else options of the `\\` before
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
NAME_WIDTH = "58pt"  # what the widest figures leave of 345pt
LONGEST_WORD = 11


@dataclass(frozen=True)
class Block:
    headings: list[str]
    groups: dict[str, list[list[str]]]  # rows by condition; the first cell is a user's name


def latex_tables(blocks: list[Block], caption: str) -> str:
    tables = "\n\\par\\medskip\n".join(map(_tabular, blocks))
    return (
        f"{{\\scriptsize\\setlength{{\\tabcolsep}}{{2pt}}\n{tables}\\par}}\n"
        f"% \\caption{{{' '.join(caption.translate(ESCAPES).split())}}}\n"
    )


def _tabular(block: Block) -> str:
    columns = len(block.headings)
    lines = [
        rf"\noindent\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}p{{{NAME_WIDTH}}}"
        rf"{'r' * (columns - 1)}@{{}}}}",
        r"\hline",
        " & ".join(block.headings).replace("_", " ") + r" \\",
    ]
    for condition, rows in block.groups.items():
        lines.append(r"\hline")
        if condition:
            heading = rf"\raggedright\itshape {_name(condition)}"
            lines.append(rf"\multicolumn{{{columns}}}{{@{{}}p{{.9\linewidth}}}}{{{heading}}} \\")
        for name, *cells in rows:
            figures = (re.sub(r"([+-])(?=\d)", r"$\1$", c).replace(" ± ", r"$\pm$") for c in cells)
            lines.append(" & ".join([rf"\raggedright {_name(name)}", *figures]) + r" \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular*}"])


def _name(text: str) -> str:
    """A word that is too long for its column may break anywhere."""

    def word(found: re.Match[str]) -> str:
        between = r"\allowbreak{}" if len(found[0]) > LONGEST_WORD else ""
        return between.join(character.translate(ESCAPES) for character in found[0])

    return re.sub(r"[^\s-]+", word, text)
