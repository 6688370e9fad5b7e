"""USPS digits and COIL20 objects, split class by class, and the noise that is added to them."""

from typing import NamedTuple

import numpy as np
import rdata
import scipy.io

from paper_repro.files import fetch

N_TRAIN = 60


class Split(NamedTuple):
    """Square images with pixels in [0, 1], each ``(n_classes, n_images, n_pixels)``."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def usps(rng: np.random.Generator) -> Split:
    """60 training and 30 validation images of each digit, and 60 from the published test set."""

    def draw(name: str, count: int) -> np.ndarray:
        rows = np.asarray(rdata.read_rda(fetch(f"{name}.RData"))[name])
        digits = [rng.permutation(rows[rows[:, 0] == digit, 1:])[:count] for digit in range(10)]
        return (np.float32(digits) + 1) / 2

    return Split(*np.split(draw("zip.train", N_TRAIN + 30), [N_TRAIN], 1), draw("zip.test", 60))


def coil20(rng: np.random.Generator) -> Split:
    """The first ten objects: 60 training, 4 validation and 8 test views, the last two repeated."""
    data = scipy.io.loadmat(fetch("COIL20.mat"))
    images = np.float32(data["X"]).reshape(-1, 32, 32).swapaxes(1, 2).reshape(-1, 1024)
    views = np.stack([rng.permutation(images[data["Y"].ravel() == i + 1]) for i in range(10)])
    train, validation, test = np.split(views, [N_TRAIN, N_TRAIN + 4], axis=1)
    return Split(train, np.tile(validation, (1, 4, 1)), np.tile(test, (1, 4, 1)))


def corrupt(images: np.ndarray, kind: str, amount: float, rng: np.random.Generator) -> np.ndarray:
    """Add Gaussian noise of deviation ``amount``, or set that fraction of pixels to 0 or 1."""
    if kind == "gaussian":
        return images + amount * rng.standard_normal(images.shape, np.float32)
    hit = rng.random(images.shape) < amount
    return np.where(hit, np.float32(rng.integers(2, size=images.shape)), images)


def snr(clean: np.ndarray, estimate: np.ndarray) -> float:
    """The mean over images of ``‖clean‖² / ‖clean - estimate‖²`` in dB."""
    error = np.square(clean - np.asarray(estimate)).sum(axis=-1)
    return float(10 * np.log10(np.square(clean).sum(axis=-1) / error).mean())
