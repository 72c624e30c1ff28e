"""A user's Ray cluster: what its nodes offer, and whether they can see what a trial needs."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fbod.storage.atomic import draft_of
from search.store.folder import SearchFolder
from search.worker.resources import Machine, TrialResources
from strategies.errors import InputError

CHECK_SECONDS = 180


def machines() -> dict[str, Machine]:
    """Return the nodes that are up, by id."""
    return {
        node["NodeID"]: Machine(
            int(offers.get("CPU", 0)), int(offers.get("GPU", 0)), offers.get("memory", 0)
        )
        for node in ray.nodes()
        if node["Alive"] and (offers := node["Resources"])
    }


def places(resources: TrialResources) -> int:
    """How many trials the nodes that are still up have room for."""
    return sum(machine.places(resources.cpus, resources.gpus) for machine in machines().values())


def check_nodes(resources: TrialResources, folder: SearchFolder, needed: Sequence[Path]) -> None:
    """Each node that may train must see this very output folder, and have this release."""

    # Nested, so that it travels as code and also runs on a node that lacks this package.
    def look(paths: list[str]) -> tuple[str, str, list[str]]:
        import os.path
        import socket
        from importlib import metadata

        found = [each.version for each in metadata.distributions(name="fbod-search")]
        unseen = [path for path in paths if not os.access(path, os.R_OK)]
        return socket.gethostname(), (found or ["none"])[0], unseen[:1]

    mark = draft_of(folder.path / "nodes")
    mark.touch()
    paths, task = [str(path) for path in (mark, *needed)], ray.remote(num_cpus=0)(look)
    asked: list[Any] = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False)).remote(paths)
        for node, machine in machines().items()
        if machine.places(resources.cpus, resources.gpus)
    ]
    try:
        answers = ray.get(asked, timeout=CHECK_SECONDS)
    except ray.exceptions.RayError as error:
        raise InputError(f"A node of the cluster does not answer: {error}") from error
    finally:
        mark.unlink()
    for host, release, unseen in answers:
        if release != (own := version("fbod-search")):
            raise InputError(f"The node {host} needs fbod-search {own}, and has {release}.")
        if unseen:
            raise InputError(
                f"{folder.path if unseen[0] == str(mark) else unseen[0]}: the node {host} cannot "
                "see it. The output folder and the footage must be at the same path on every node."
            )
