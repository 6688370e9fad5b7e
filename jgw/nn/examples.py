"""Signals paired with their targets, read and checked. Runs on the host."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from jgw import tables
from jgw._core.arrays import for_device, items, real
from jgw._core.labels import locate
from jgw._core.types import Data
from jgw.nn.targets import as_values

__all__ = ["Examples", "like", "read", "usable"]

ALIGN = "jgw.graph.align(graph, data), as a hierarchy and wavelets keep no labels"


class Examples(NamedTuple):
    """Row by row, a signal in the order of the vertices, and its targets."""

    signals: np.ndarray
    targets: np.ndarray
    columns: Sequence[Hashable]  # of the targets, if they were a table
    maps: tuple[Sequence[Hashable], ...]  # of the signals and of the targets, if they had labels


def read(names: Sequence[Hashable], signals: Data, targets: Data, blind: bool) -> Examples:
    """The examples on a graph whose vertices go by ``names``, or by unknown ones if ``blind``."""
    if blind and tables.column_labels(signals):
        tables.refuse_labels(signals, "signals", ALIGN)
    x = for_device(real(tables.by_columns(names, signals, "signals"), "signals"), "signals")
    if x.ndim not in (2, 3) or x.size == 0:
        raise ValueError(
            f"signals has shape {x.shape}, but must be (n_signals, n_vertices) or "
            "(n_signals, n_maps, n_vertices), and not empty."
        )
    if np.isinf(x).any():
        raise ValueError("signals holds an infinity; mark a missing value with NaN.")
    y, columns = tables.paired(signals, targets, "targets", names)
    if blind and columns is names:
        tables.refuse_labels(targets, "targets", ALIGN)
    if y.shape[:1] != x.shape[:1]:
        raise ValueError(f"targets has shape {y.shape}, but must have {len(x)}, one per signal.")
    if isinstance(targets, list | tuple) and isinstance(targets[0], tuple) and y.dtype.kind != "f":
        y = np.fromiter(items(y), object, len(y))  # each tuple is a class
    return Examples(x, y, columns, tuple(tables.layer_labels(a, names) for a in (signals, targets)))


def usable(examples: Examples, regress: bool) -> Examples:
    """Without the signals that have no value, or no value among their targets."""
    x, y = examples.signals, examples.targets
    y = as_values(y, x.shape[-1]) if regress else y
    empty = np.isnan(x).reshape(len(x), -1).all(axis=1)
    if regress:
        empty |= np.isnan(y).reshape(len(y), -1).all(axis=1)
    elif y.shape[1:] == (1,):
        y = y[:, 0]
    elif y.ndim > 1:
        raise ValueError(f"targets has shape {y.shape}, but classes must be one per signal.")
    if empty.all():
        raise ValueError("each signal, or else its targets, is NaN throughout.")
    x, y = (x[~empty], y[~empty]) if empty.any() else (x, y)
    return examples._replace(signals=x, targets=y)


def like(validation: Examples, training: Examples) -> Examples:
    """The validation data, laid out as the training data is."""
    signals, targets = (
        _follow(*parts, axis=-2)
        for parts in zip(validation[:2], validation.maps, training.maps, strict=True)
    )
    if targets.ndim > 1:
        targets = _follow(targets, validation.columns, training.columns, axis=-1)
    pairs = ("signals", signals, training.signals), ("targets", targets, training.targets)
    for name, theirs, ours in pairs:
        if theirs.shape[1:] != ours.shape[1:]:
            raise ValueError(
                f"validation has {name} of shape {theirs.shape[1:]}, not {ours.shape[1:]}."
            )
    return training._replace(signals=signals, targets=targets)


def _follow(values: np.ndarray, own: Sequence, wanted: Sequence, axis: int) -> np.ndarray:
    if not own or not wanted:
        return values
    if set(own) != set(wanted):
        raise ValueError(f"validation has the labels {list(own)}, not {list(wanted)}.")
    return values.take(locate(wanted, own), axis)
