"""Finds the objects in an OpenShift must-gather folder, most of which is logs and kinds that no rule reads."""

from pathlib import Path

from claims.kinds import KINDS

_CLUSTER_SCOPED, _NAMESPACED = "cluster-scoped-resources", "namespaces"
_WANTED = {(kind.group or "core", kind.plural) for kind in KINDS.values()}


def _is_root(folder: Path) -> bool:
    return (folder / _CLUSTER_SCOPED).is_dir() or ((folder / _NAMESPACED).is_dir() and (folder / "timestamp").is_file())


def place_in_must_gather(file: str, under: str) -> tuple[str, ...] | None:
    """The file's path from the root of the must-gather that it lies in, if that is the folder `under` or below it."""
    path = Path(file)
    root = next((folder for folder in path.parents if folder.is_relative_to(under) and _is_root(folder)), None)
    return None if root is None else path.relative_to(root).parts


def holds_objects(place: tuple[str, ...]) -> bool:
    return place[0] in (_CLUSTER_SCOPED, _NAMESPACED)


def holds_other_kind(place: tuple[str, ...]) -> bool:
    """Objects are filed as GROUP/PLURAL.yaml or GROUP/PLURAL/NAME.yaml, so Secrets need not even be opened."""
    below = place[1:] if place[0] == _CLUSTER_SCOPED else place[2:]
    if not holds_objects(place) or len(below) < 2:
        return False
    group, plural = below[0], below[1].partition(".")[0]
    if group == "pods":
        return "logs" in below[2:-1]
    return (group == "core" or "." in group) and (group, plural) not in _WANTED
