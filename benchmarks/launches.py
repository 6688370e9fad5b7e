"""How many kernels the accelerators' route launches, estimated with no accelerator.

XLA compiles that route for the CPU, and its kernels are counted. A GPU computes a scatter's
indices and updates inside the scatter, so the kernels that only do that are counted apart.
"""

import re

import jax

import jgw
from benchmarks import inputs
from jgw import wavelets
from jgw._core import platforms

INSTRUCTION = re.compile(r"%([\w.-]+) = \S+ ([\w-]+)\(([^)]*)\)")
FREE = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element"}
STEPS = 4  # of a level: the parents' means, the Haar details, the update and the prediction


def count(function, *args) -> tuple[int, int]:
    """The kernels that a GPU would launch, and those that it would fuse into its scatters."""
    with platforms.assume("accelerator"):
        text = jax.jit(function).lower(*args).compile().as_text()
    program = INSTRUCTION.findall(text.partition("\nENTRY")[2])
    launched = {program[-1][0]}
    for name, _, operands in reversed(program):
        if name in launched or "scatter" in name:
            used = re.findall(r"%([\w.-]+)", operands)
            launched |= {name, *(used[:1] if "scatter" in name else used)}
    kernels = {name for name, kind, _ in program if kind not in FREE}
    return len(kernels & launched), len(kernels - launched)


def main() -> None:
    print("| operation | input | lifting steps | launches | fused into them |\n" + "|---" * 5 + "|")
    graphs = {"stations": jgw.datasets.us_temperature()[0], "grid": inputs.grid(10_000)}
    for name, graph in graphs.items():
        x = inputs.signals(graph, 16)
        w = wavelets.fit(graph, x, max_iter=3, progress=False)
        for function in wavelets.analysis, wavelets.synthesis:
            cells = function.__name__, f"{name} {w.n_vertices:,}", STEPS * (w.n_levels - 1)
            print("|", " | ".join(map(str, (*cells, *count(function, w, x)))), "|")


if __name__ == "__main__":
    main()
