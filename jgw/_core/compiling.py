"""The few large programs of a fit, whose compilation is most of a first call."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from jgw._core import platforms
from jgw._core.checks import is_traced
from jgw._core.types import Arrays

__all__ = ["Program"]

SMALL = 2**20  # entries of the largest argument, up to which a CPU's kernels last microseconds
# Such kernels lose by being split among threads or handed to a library. XLA passes over a name
# that it does not know.
FOR_SMALL = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter,library-rewriter"
}


class Program:
    """`jax.jit` of a function, with options for small work on a CPU, and able to compile early."""

    def __init__(self, function: Callable, **options: Any) -> None:
        self.plain = jax.jit(function, **options)
        self.small = jax.jit(function, **options, compiler_options=FOR_SMALL)

    def __call__(self, *args: Arrays) -> Arrays:
        return self._for(args)(*args)

    @contextmanager
    def ahead(self, *args: Arrays) -> Iterator[None]:
        """During this context, compile for arguments like these on another core.

        JAX keeps the program for the call that follows. Tracing stays in this thread, whose
        settings decide it. Under a transformation there is nothing to compile.
        """
        with ThreadPoolExecutor(1) as pool:
            if not is_traced(args):
                pool.submit(self._for(args).lower(*args).compile)
            del args  # which may be large
            yield

    def _for(self, args: tuple) -> Arrays:
        leaves = jax.tree.leaves(args)
        # Only the outermost jit takes options, and inside one even a new array is traced.
        outermost = not is_traced(args, jax.device_put(0))
        on_cpu = outermost and "cpu" in map(platforms.holding, leaves)
        return self.small if on_cpu and max(map(np.size, leaves)) <= SMALL else self.plain
