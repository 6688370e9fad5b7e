"""What a network is to predict: classes, or values for each signal or vertex. Runs on the host."""

from collections.abc import Hashable, Sequence

import numpy as np

from jgw._core.arrays import for_device, is_text, items, real
from jgw._core.checks import one_of
from jgw._core.classes import distinct
from jgw._core.outliers import MIN_VALUES, wild
from jgw.nn.cleaning import measure
from jgw.nn.model import Scaling

__all__ = ["as_values", "classes_of", "is_regression", "scaling_of", "without_codes"]

MAX_NUMBERED = 1000  # integer classes below this are their own logits, whether all occur or not
FEW_CLASSES = 20  # up to which whole numbers that repeat look like classes, whatever their dtype
MANY_CLASSES = 100  # past which integers that hardly repeat look like values
MAX_CODES = 3  # distinct wild targets; more are rare events, which may be what is to be learned


def is_regression(targets: np.ndarray, task: str | None, has_loss: bool) -> bool:
    """Whether ``targets`` are values. Numbers that could as well be classes are an error."""
    one_of(task, "task", [None, "classification", "regression"])
    if task is None and targets.dtype.kind == "m":
        raise ValueError(
            "targets holds durations; divide them by a unit, or pass task='classification'."
        )
    if task is not None or is_text(targets):
        return task == "regression"
    numbers = real(targets, "targets")
    numbers = numbers[~np.isnan(numbers)]
    floats, several = targets.dtype.kind not in "biu", targets.size > len(targets)
    if floats and (several or has_loss or not len(numbers) or (numbers != numbers.round()).any()):
        return True
    found = np.unique(numbers)
    repeated = 2 * len(found) <= len(numbers)
    few = repeated and len(found) <= FEW_CLASSES
    if floats:  # as a text file or a table with a gap gives classes
        numbered = len(found) == 2 or (found[0] in (0, 1) and np.ptp(found) < len(found))
        regress, unclear = not few, few != numbered
    else:
        most = MANY_CLASSES if found[-1] < MAX_NUMBERED else FEW_CLASSES
        regress, unclear = several, few if several else not repeated and len(found) > most
    if unclear:
        raise ValueError(
            f"targets holds {len(found)} distinct whole numbers in shape {targets.shape}, which "
            "may be classes or values; pass task='regression', or task='classification' with "
            "one class per signal."
        )
    return regress


def classes_of(labels: np.ndarray) -> Sequence[Hashable]:
    """The classes, in the order of their logits. A range if each is its own logit's number."""
    classes: tuple = distinct([label for label in items(labels) if label is not None], "targets")
    if not classes:
        raise ValueError("targets has no class at all; drop unlabelled signals.")
    if {type(each) for each in classes} != {int}:
        return classes
    if classes[:2] == (-1, 0):
        raise ValueError(
            "targets holds -1 beside 0, where it often means unlabelled; drop unlabelled signals, "
            "or add 1 if it is a class."
        )
    return range(classes[-1] + 1) if 0 <= classes[0] <= classes[-1] < MAX_NUMBERED else classes


def as_values(targets: np.ndarray, n_vertices: int) -> np.ndarray:
    """Targets to regress on, checked and in the device's precision."""
    values = for_device(real(targets, "targets"), "targets", axis=0)
    if values.ndim > 3 or (values.ndim == 3 and values.shape[-1] != n_vertices):
        raise ValueError(
            f"targets has shape {values.shape}, but must be (n_signals,), (n_signals, n_targets), "
            f"(n_signals, {n_vertices}) or (n_signals, n_targets, {n_vertices})."
        )
    if np.isinf(values).any():
        raise ValueError("targets holds an infinity; mark a missing value with NaN.")
    if np.isnan(values).all():
        raise ValueError("targets has no value at all.")
    return values


def without_codes(values: np.ndarray, on_vertices: bool) -> np.ndarray:
    """``values`` with NaN for a 9999.9 and its like."""
    maps = _as_maps(values, on_vertices).copy()
    for each in np.moveaxis(maps, 1, 0):
        found = wild(each)
        codes = np.unique(each[found])
        # Among a few levels, one far off may be a level too, unless it is spelled in nines.
        nines = all(set(f"{code:g}") <= set("-9.") for code in codes)
        if 0 < len(codes) <= MAX_CODES and (nines or len(np.unique(each)) > MIN_VALUES):
            each[found] = np.nan
    return maps.reshape(values.shape)


def scaling_of(values: np.ndarray, on_vertices: bool) -> Scaling:
    """The standardisation that signals get, so that to copy a signal is the identity."""
    maps = _as_maps(values, on_vertices)
    if (empty := np.flatnonzero(np.isnan(maps).all(axis=(0, 2)))).size:
        raise ValueError(f"target {empty[0]} of each signal is NaN throughout; leave it out.")
    cleaning, mean, scale = measure(maps, find_wild=False)
    parts = mean / cleaning.gain + cleaning.shift, scale / cleaning.gain, cleaning.usual
    return Scaling(*(part.reshape(values.shape[1:]) for part in parts))


def _as_maps(values: np.ndarray, on_vertices: bool) -> np.ndarray:
    """``(n_signals, n_targets, n_vertices or 1)``: each target may have a unit of its own."""
    return values.reshape(len(values), -1, values.shape[-1] if on_vertices else 1)
