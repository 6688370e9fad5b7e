"""MNIST (LeCun, Cortes and Burges) as signals on a pixel grid."""

import gzip
import hashlib

import numpy as np

import jgw
from paper_repro.files import fetch

URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MD5 = {  # of the decompressed bytes, as mirrors compress them differently
    "train-images-idx3-ubyte.gz": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte.gz": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte.gz": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte.gz": "27ae3e4e09519cfbb04c329615203637",
}


def load(part):
    """The ``(n, 784)`` uint8 images and ``(n,)`` labels of the part ``"train"`` or ``"t10k"``."""
    images = _read(f"{part}-images-idx3-ubyte.gz", header=16)
    return images.reshape(-1, 784), _read(f"{part}-labels-idx1-ubyte.gz", header=8)


def grid(n_removed, seed):
    """The 4-neighbour grid less some random vertices, and the pixels that remain."""
    pixels = np.sort(np.random.default_rng(seed).permutation(784)[n_removed:])
    return jgw.graph.subgraph(jgw.graph.grid(28, 28), pixels), pixels


def _read(name, header):
    path = fetch(name, url=URL + name)
    content = gzip.decompress(path.read_bytes())
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != MD5[name]:
        raise ValueError(f"{path} is not the published file; download {URL + name} again.")
    return np.frombuffer(content, np.uint8, offset=header)
