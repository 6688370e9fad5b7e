"""How one row of the benchmark table is measured."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import psutil

BLOCKS = 32, 64, 128  # signals at a time: those that jgw chooses among
OURS = re.compile(r"loop|^its ")  # peers that are jgw's own calls, whose first one compiles
THREADS = ThreadPoolExecutor(os.cpu_count())


class Row(NamedTuple):
    """One thing to time. It is timed as it is yielded, so it may close over loop variables."""

    operation: str
    input: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]  # the fastest is reported
    mode: str = "eager"


def modes(
    operation: str,
    input: str,
    function: Any,
    model: Any,
    batch: Any,
    peers: dict,
    gradients: dict | None = None,
) -> Iterator[Row]:
    """``function(model, batch)`` in each way that users call it.

    Its gradient, that of the sum of squares, stands beside the peers' ``gradients``. Where no peer
    has one, it stands beside its own forward pass.
    """
    batch = jax.device_put(batch)
    calls = {
        "eager": function,
        "jit": jax.jit(function),
        "vmap": jax.jit(jax.vmap(function, (None, 0))),
        "grad": jax.jit(jax.grad(lambda m, x: (function(m, x) ** 2).sum(), argnums=1)),
    }
    calls = {mode: partial(call, model, batch) for mode, call in calls.items()}
    gradients = gradients or {"its forward pass": calls["jit"]}
    for mode, call in calls.items():
        yield Row(operation, input, call, gradients if mode == "grad" else peers, mode)


def threaded(name: str, function: Callable, signals: np.ndarray) -> dict[str, Callable]:
    """A peer on one thread, and on all cores in each size of block. The fastest will count."""

    def in_blocks(size: int) -> np.ndarray:
        parts = np.array_split(signals, -(-len(signals) // size))
        return np.concatenate(list(THREADS.map(function, parts)))

    sizes = {min(size, -(-len(signals) // os.cpu_count())) for size in BLOCKS} - {len(signals)}
    return {name: partial(function, signals)} | {
        f"{name}, threads, blocks of {size}": partial(in_blocks, size) for size in sorted(sizes)
    }


def measure(row: Row, peer_times: dict) -> dict[str, Any]:
    """First-call and warm times in ms, and the first call's peak of extra resident memory."""
    jax.clear_caches()
    first, peak = _with_peak(row.ours)
    for name, peer in row.peers.items():
        if peer not in peer_times:
            peer_times[peer] = _best(peer, _once(peer), usable=not OURS.search(name))
    warm = _best(row.ours, first, usable=first > 30)
    name = min(row.peers, key=lambda name: peer_times[row.peers[name]], default="")
    peer = peer_times[row.peers[name]] if name else float("nan")
    return {
        "operation": row.operation,
        "input": row.input,
        "mode": row.mode,
        "first ms": 1e3 * first,
        "warm ms": 1e3 * warm,
        "peak MB": peak / 1e6,
        "peer": name,
        "peer ms": 1e3 * peer,
        "speed-up": peer / warm,
    }


def smoke(row: Row) -> dict[str, Any]:
    """One call of ours and of each peer, to check that a row runs."""
    times = {"ours ms": _once(row.ours), "peers ms": sum(map(_once, row.peers.values()))}
    names = {"operation": row.operation, "input": row.input, "mode": row.mode}
    return names | {name: 1e3 * seconds for name, seconds in times.items()}


def cell(value: float | str) -> str:
    """An entry of a table, to three digits or more."""
    if isinstance(value, str):
        return value
    return "" if np.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _once(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def _best(call: Callable[[], Any], first: float, *, usable: bool) -> float:
    """The best of up to 30 calls or about a second. A ``usable`` first call counts as one."""
    times = [first] if usable else []
    while len(times) < 30 and sum(times) < 1:
        times.append(_once(call))
    return min(times)


def _with_peak(call: Callable[[], Any]) -> tuple[float, int]:
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            samples.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        return _once(call), max(samples) - samples[0]
    finally:
        done.set()
