"""Matching the names of vertices, however a file or a library has spelled them."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from jgw._core.checks import first

__all__ = ["canonical", "distinct_names", "find", "locate", "positions", "savable"]

_WHOLE = re.compile(r"([+-]?\d+)(\.0*)?")


def canonical(label: Hashable) -> Hashable:
    """One spelling for 7, 7.0, "7" and "007 ", since a header is text and an id column is not."""
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if isinstance(label, str):
        number = _WHOLE.fullmatch(label := label.strip())
        return int(number[1]) if number else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


def savable(label: Hashable) -> Hashable:
    """``label`` if a file can hold it, and else as text, which `locate` matches to it."""
    if isinstance(label, tuple):
        return tuple(label) if all(savable(part) == part for part in label) else str(label)
    if isinstance(label, np.datetime64):
        return str(label.astype("M8[us]").item())  # as pandas spells it
    return label if isinstance(label, str | int | float | np.number) else str(canonical(label))


def distinct_names(names: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """Each name once, as first spelled. 7, "7" and "7 " are one, but "007" may be another."""
    first_spelling: dict[Hashable, Hashable] = {}
    for name in dict.fromkeys(names):
        padded = isinstance(name, str) and name.strip() != str(canonical(name))
        first_spelling.setdefault(str(name).strip() if padded else canonical(name), name)
    return tuple(first_spelling.values())


def positions(labels: Sequence[Hashable], name: str) -> dict[Hashable, int]:
    """The position of each label, which must be unique."""
    position = {label: i for i, label in enumerate(labels)}
    if len(position) < len(labels):
        label = Counter(labels).most_common(1)[0][0]
        raise ValueError(f"{name} has the label {label!r} more than once; make labels unique.")
    return position


def locate(keys: Sequence[Hashable], labels: Sequence[Hashable]) -> np.ndarray:
    """The position of each key among ``labels``, or -1. A spelling counts if it fits just one."""
    position = {label: i for i, label in enumerate(labels)}
    found = np.array([position.get(key, -1) for key in keys], int)
    if (found < 0).any():
        spelled: dict[Hashable, int] = {}
        for i, label in enumerate(map(canonical, labels)):
            spelled[label] = -1 if label in spelled else i
        ambiguous = (i for i, label in enumerate(labels) if spelled[canonical(label)] < 0)
        spelled |= {str(labels[i]).strip(): i for i in ambiguous}
        found[found < 0] = [
            max(spelled.get(canonical(keys[i]), -1), spelled.get(str(keys[i]).strip(), -1))
            for i in np.flatnonzero(found < 0).tolist()
        ]
    return found


def find(
    vertices: Sequence[Hashable], labels: Sequence[Hashable] | None, n: int, name: str
) -> np.ndarray:
    """The positions of vertices that a user has named.

    An integer is a label if any of ``labels`` is a whole number, and else a position. So its
    meaning depends on the graph's labels alone.
    """
    known = range(n) if labels is None else labels
    found, numbered = locate(vertices, known), any(type(canonical(each)) is int for each in known)
    if not numbered:
        found[found < 0] = locate(
            [vertices[i] for i in np.flatnonzero(found < 0).tolist()], range(n)
        )
    if (i := first(found < 0)) is not None:
        if labels is None:
            rule = f"the vertices go by 0 to {n - 1}"
        elif numbered:
            rule = f"the labels are like {list(labels[:3])}, so a number is a label, not a position"
        else:
            rule = f"the labels are like {list(labels[:3])}, and the positions 0 to {n - 1}"
        raise ValueError(f"{name} names the vertex {vertices[i]!r}, which the graph lacks: {rule}.")
    return found
