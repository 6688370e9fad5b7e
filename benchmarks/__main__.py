"""Time jgw beside its peers, and print a Markdown table."""

import argparse
import importlib
import os
import pkgutil
import re

import jax

import benchmarks
from benchmarks.harness import cell, measure, smoke

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("topics", nargs="*", help="modules of benchmarks/, by default all")
parser.add_argument("--only", default="", help="a regex on 'operation, input, mode'")
parser.add_argument("--quick", action="store_true", help="tiny inputs, to check that it runs")
args = parser.parse_args()


print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores")
found = [m.name for m in pkgutil.iter_modules(benchmarks.__path__) if m.name != "__main__"]
for topic in args.topics or found:
    rows = getattr(importlib.import_module(f"benchmarks.{topic}"), "rows", lambda quick: ())
    peer_times: dict = {}
    heading = f"\n### {topic}\n"
    for row in rows(args.quick):
        if re.search(args.only, f"{row.operation}, {row.input}, {row.mode}"):
            result = smoke(row) if args.quick else measure(row, peer_times)
            if heading:
                print(heading, f"| {' | '.join(result)} |", "|---" * len(result) + "|", sep="\n")
                heading = ""
            print(f"| {' | '.join(map(cell, result.values()))} |", flush=True)
