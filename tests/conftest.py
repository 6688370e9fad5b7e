import gc
import os

import jax
import matplotlib
import pytest

# Most of the time goes on compiling. XLA aborts on a flag that it does not know, so each must be
# known to the oldest and the newest JAX.
XLA_FLAGS = (
    "--xla_backend_optimization_level=1 "  # a third faster
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters "  # twice as fast
    "--xla_cpu_parallel_codegen_split_count=1"  # the other cores have tests of their own
)
GC_THRESHOLD = 100_000  # tracing makes so many objects that the default spends a tenth on them

matplotlib.use("Agg")
os.environ.setdefault("XLA_FLAGS", XLA_FLAGS)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # for workers, whose threads would fight for cores
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers share a GPU
gc.set_threshold(GC_THRESHOLD)

if not hasattr(jax, "enable_x64"):  # where the oldest supported JAX keeps it
    import jax.experimental

    jax.enable_x64 = jax.experimental.enable_x64


def pytest_configure(config):
    """Share compiled programs among files, workers, subprocesses and runs."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.cache.mkdir("programs")))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def pytest_runtest_setup(item):
    """Compile in haste for a test or a file marked ``tiny``."""
    jax.config.update("jax_disable_most_optimizations", item.get_closest_marker("tiny") is not None)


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
    """Each program maps memory, and Linux ends a process that passes 65,530 maps."""
    yield
    jax.clear_caches()
    gc.collect()
