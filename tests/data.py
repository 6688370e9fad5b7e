"""Marks tests that need the published data sets, which are too large to ship."""

import os

import pytest

needs_data = pytest.mark.skipif(
    not os.environ.get("JGW_DATA"),
    reason="needs the files of paper_repro/registry.txt; set JGW_DATA to their folder",
)
