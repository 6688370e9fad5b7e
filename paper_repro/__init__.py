"""Reproductions of the source papers. Run one with ``python -m paper_repro.<name>``."""
