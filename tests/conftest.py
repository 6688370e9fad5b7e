import gc
import os

import jax
import matplotlib
import pytest

matplotlib.use("Agg")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")  # compiles a third faster

if not hasattr(jax, "enable_x64"):  # where the oldest supported JAX keeps it
    import jax.experimental

    jax.enable_x64 = jax.experimental.enable_x64


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(autouse=True, scope="module")
def programs(request):
    """Compile in haste for a file marked ``tiny``, and release the programs after every file.

    Each maps memory, and Linux ends a process that passes 65,530 maps.
    """
    tiny = request.node.get_closest_marker("tiny") is not None
    jax.config.update("jax_disable_most_optimizations", tiny)
    yield
    jax.clear_caches()
    gc.collect()
