"""Up to a million vertices: the builder with the default fit, and the transforms."""

from collections.abc import Iterator
from functools import partial

import jax

from benchmarks import inputs
from benchmarks.harness import Row
from jgw import wavelets


def rows(quick: bool) -> Iterator[Row]:
    for n in [50] if quick else [100_000, 1_000_000]:
        yield from at_size(n)


def at_size(n: int) -> Iterator[Row]:
    x, label, fitted = inputs.signals(inputs.knn(n), 32), f"knn {n:,} × 32", {}

    def build_and_fit(**options: int) -> None:
        fitted.clear()
        fitted["w"] = jax.block_until_ready(
            wavelets.fit(inputs.knn(n), x, progress=False, **options)
        )

    def apply(function: object, x: jax.Array) -> jax.Array:
        return function(fitted["w"], x)

    yield Row("builder and fit, steps=0", label, partial(build_and_fit, steps=0), {})
    yield Row("builder and fit", label, build_and_fit, {})
    for function in (wavelets.analysis, wavelets.synthesis) if fitted else ():
        yield Row(function.__name__, label, partial(apply, function, jax.device_put(x)), {})
