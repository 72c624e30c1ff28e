"""`conditions`: named changes to the file, under each of which every entry runs."""

from copy import deepcopy

from search.config.source import Node, put
from search.config.values import is_short_line

MAX_CONDITIONS = 50
MERGED = ("data", "training")  # a section of these adds to the file's, key by key


def under_conditions(root: Node) -> dict[str, Node]:
    """Return the file as each condition changes it. Without any, it has one with no name."""
    section = root.value.pop("conditions")
    if len(conditions := section.children()) > MAX_CONDITIONS:
        raise section.error(f"list at most {MAX_CONDITIONS}")
    files = {}
    for name, condition in conditions.items():
        if not is_short_line(name):
            raise condition.error("a condition's name is one line of 1 to 100 characters")
        files[name] = deepcopy(root)
        for key, node in condition.children().items():
            path = key.split(".")
            of_an_entry = path[0] == "strategies" and path[2:] and path[-1] not in ("name", "label")
            if not (of_an_entry or path[0] in (*MERGED, "model")):
                raise node.error(
                    "a condition may set data, model, training, and strategies.LABEL.PARAMETER"
                )
            changes = node.children() if key in MERGED else {}
            for inner, value in changes.items():
                put(files[name], [key, inner], value)
            if key not in MERGED:
                put(files[name], path, node)
    return files or {"": root}
