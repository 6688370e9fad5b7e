"""The direction of imports, and the names that every method shares."""

import ast
import importlib
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "jgw"
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
METHODS = ["wavelets", "series", "spectral", "nn", "embedding", "basins"]

# What each part may import besides itself. The longest matching name decides.
BASE = ["_core", "tables", "graph"]
TRANSFORM = [*BASE, "wavelets.transform", "wavelets.model", "wavelets.multiscale"]
GAUSSIAN = [*TRANSFORM, "wavelets.gaussian", "wavelets.pursuit"]
TASKS = [
    "arguments",
    "compression",
    "denoising",
    "heavy_tails",
    "inpainting",
    "lasso",
    "uncertainty",
]
TASKS = [f"wavelets.{name}" for name in TASKS]
ALLOWED = {
    "_core": [],
    "tables": ["_core"],
    "graph": ["_core", "tables"],
    "wavelets": BASE,
    "wavelets.transform": BASE,
    "wavelets.model": [*BASE, "wavelets.transform"],
    "wavelets.multiscale": TRANSFORM,
    "wavelets.gaussian": TRANSFORM,
    "wavelets.pursuit": TRANSFORM,
    "wavelets.learning": GAUSSIAN,
    **dict.fromkeys(TASKS, (*GAUSSIAN, *TASKS)),
    "wavelets.calibration": [*GAUSSIAN, *TASKS, "wavelets.learning"],
    "series": [*BASE, "wavelets"],
    "spectral": BASE,
    "nn": [*BASE, "spectral", "wavelets"],
    "embedding": BASE,
    "basins": BASE,
    "parallel": BASE,
    "datasets": BASE,
    "io": [*BASE, *METHODS],
    "plot": [*BASE, *METHODS, "__init__"],
}


def within(module, part):
    return f"{module}.".startswith(f"{part}.")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("module", sorted(set(SOURCES) - {"__init__", "__main__"}))
def test_imports_point_one_way(module):
    part = max((part for part in ALLOWED if within(module, part)), key=len)
    for name in imports(SOURCES[module]):
        if within(name, "jgw"):
            name = name.partition(".")[2] or "__init__"
            assert any(within(name, below) for below in [part, *ALLOWED[part]]), name


@pytest.mark.parametrize(
    ("pattern", "owners"),
    [
        (r"\bjaxopt\b", {"_core.lbfgs"}),
        (
            r"\"(pandas|polars|pyarrow|xarray)\"|narwhals|data\.to_numpy\(",
            {"tables.containers", "tables.sheets"},
        ),
        (r"platform_dependent|default_backend", {"_core.platforms"}),
        (r"\w\.plan\.\w+(?! import)\b|transform\.shears", {"wavelets.transform.plan"}),
    ],
    ids=["jaxopt", "the kinds of table", "the platform", "the plan's layout"],
)
def test_one_module_knows(pattern, owners):
    texts = {module: path.read_text(encoding="utf-8") for module, path in SOURCES.items()}
    assert {module for module, text in texts.items() if re.search(pattern, text)} == owners


@pytest.mark.parametrize("method", [method for method in METHODS if method != "spectral"])
def test_the_same_job_has_the_same_file_name(method):
    package = importlib.import_module(f"jgw.{method}")
    files = {"Report": "model", "prepare": "problem", "train": "training", "fit": "fitting"}
    assert {name: getattr(package, name).__module__.rpartition(".")[2] for name in files} == files
