"""The rivals of multi-basin denoising: PCA, and kernel PCA with two kinds of pre-image.

Each takes ``train`` as ``(n_classes, n_train, n_pixels)`` and ``noisy`` as
``(n_classes, n_noisy, n_pixels)``, and fits one model a class. All work on inner products of the
centred training images, and return a combination of them.
"""

import numpy as np


def pca(train: np.ndarray, noisy: np.ndarray, *, components: int) -> np.ndarray:
    """Project on the leading principal components."""
    gram, cross = _products(train, noisy)
    return _combine(train, cross @ _pseudo_inverse(gram, components))


def wiener_pca(train: np.ndarray, noisy: np.ndarray, *, variance: float) -> np.ndarray:
    """Shrink each principal component by its share of signal, given the noise's variance."""
    gram, cross = _products(train, noisy)
    n = gram.shape[-1]
    return _combine(train, cross @ np.linalg.inv(gram + n * variance * np.eye(n)))


def mika(train: np.ndarray, noisy: np.ndarray, *, width: float, components: int) -> np.ndarray:
    """Kernel PCA with the fixed-point pre-image of Mika et al. (1999), from the noisy image."""
    gram, cross, q, _, gamma = _kernel_pca(train, noisy, width, components)
    lengths = np.diagonal(gram, axis1=1, axis2=2)[:, None]
    for _ in range(30):
        logits = q * (2 * cross - lengths)
        weights = gamma * np.exp(logits - logits.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
        cross = weights @ gram
    return _combine(train, weights)


def kwok_tsang(
    train: np.ndarray, noisy: np.ndarray, *, width: float, components: int, neighbors: int
) -> np.ndarray:
    """Kernel PCA with the pre-image of Kwok and Tsang (2004), placed by its distances."""
    gram, _, q, kernel, gamma = _kernel_pca(train, noisy, width, components)
    overlap = gamma @ kernel
    similarity = overlap + (1 - (overlap * gamma).sum(axis=-1, keepdims=True)) / 2
    near = np.argsort(-similarity)[..., :neighbors]
    distances = -np.log(np.maximum(np.take_along_axis(similarity, near, -1), 1e-300)) / q
    which = np.arange(len(gram))[:, None, None, None]
    centring = np.eye(neighbors) - 1 / neighbors
    local = centring @ gram[which, near[..., None], near[..., None, :]] @ centring
    excess = (distances - np.diagonal(local, axis1=-2, axis2=-1)) @ centring
    place = np.linalg.solve(local + 1 / neighbors + 1e-9 * centring, excess[..., None])[..., 0]
    weights = np.zeros_like(gamma)
    np.put_along_axis(weights, near, 1 / neighbors - place / 2, -1)
    return _combine(train, weights)


def _kernel_pca(train: np.ndarray, noisy: np.ndarray, width: float, components: int) -> tuple:
    """``gamma`` writes each projection in feature space as a sum of the training images there.

    The kernel is ``exp(-q d²)``, and ``1 / q`` is ``width`` times the mean squared distance.
    """
    gram, cross = _products(train, noisy)
    n, lengths = gram.shape[-1], np.diagonal(gram, axis1=1, axis2=2)[:, None]
    q = 1 / (2 * width * lengths.mean(axis=-1, keepdims=True))
    kernel = np.exp(q * (2 * gram - lengths - lengths.mT))
    own = np.square(noisy - train.mean(axis=1, keepdims=True)).sum(axis=-1, keepdims=True)
    centred = np.exp(q * (2 * cross - lengths - own)) - kernel.mean(axis=1, keepdims=True)
    centring = np.eye(n) - 1 / n
    gamma = centred @ _pseudo_inverse(centring @ kernel @ centring, components) + 1 / n
    return gram, cross, q, kernel, gamma


def _products(train: np.ndarray, noisy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = train.mean(axis=1, keepdims=True)
    centred = train - mean
    return np.float64(centred @ centred.mT), np.float64((noisy - mean) @ centred.mT)


def _pseudo_inverse(gram: np.ndarray, components: int) -> np.ndarray:
    values, vectors = np.linalg.eigh(gram)
    values, vectors = values[:, None, -components:], vectors[..., -components:]
    return (vectors / values) @ vectors.mT


def _combine(train: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mean = train.mean(axis=1, keepdims=True)
    return mean + np.float32(weights) @ (train - mean)
