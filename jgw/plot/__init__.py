"""Plots. Each takes ``ax=``, draws on a new figure without it, and returns the axes."""

from jgw.plot.doubts import suspects, uncertainty
from jgw.plot.filters import feature_maps, footprint, pooling, response
from jgw.plot.multiscale import basis_function, error_curves, partition
from jgw.plot.patterns import basins, classes, embedding, images
from jgw.plot.series import sensor
from jgw.plot.signals import signal

__all__ = [
    "basins",
    "basis_function",
    "classes",
    "embedding",
    "error_curves",
    "feature_maps",
    "footprint",
    "images",
    "partition",
    "pooling",
    "response",
    "sensor",
    "signal",
    "suspects",
    "uncertainty",
]
