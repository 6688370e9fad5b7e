import gc

import jax
import matplotlib
import pytest

matplotlib.use("Agg")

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
def release_programs():
    """Each compiled program maps memory, and Linux ends a process that passes 65,530 maps."""
    yield
    jax.clear_caches()
    gc.collect()
