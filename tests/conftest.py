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
