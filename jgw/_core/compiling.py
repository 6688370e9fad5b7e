"""Compiling a later step's program while the earlier steps compile and run."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from jgw._core.checks import is_traced
from jgw._core.types import Arrays

__all__ = ["ahead"]


@contextmanager
def ahead(jitted: Arrays, *args: Arrays) -> Iterator[None]:
    """During this context, compile ``jitted`` for arguments like these on another core.

    JAX keeps the program for the call that follows. Tracing stays in this thread, whose settings
    decide it. Under a transformation there is nothing to compile.
    """
    with ThreadPoolExecutor(1) as pool:
        if not is_traced(args):
            pool.submit(jitted.lower(*args).compile)
        yield
