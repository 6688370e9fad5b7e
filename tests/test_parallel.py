"""Several host CPU devices, and two processes over loopback, against one device."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.tiny


@pytest.mark.parametrize(("n_processes", "n_devices"), [(1, 4), (2, 1)])
def test_results_equal_one_devices(n_processes, n_devices):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(n_devices),
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "True",
        "no_proxy": "127.0.0.1",
    }
    command = [sys.executable, "-m", "tests.on_devices", address, str(n_processes)]
    workers = [
        subprocess.Popen(
            [*command, str(i)], cwd=Path(__file__).parents[1], env=os.environ | settings
        )
        for i in range(n_processes)
    ]
    try:
        assert [worker.wait(600) for worker in workers] == [0] * n_processes
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
