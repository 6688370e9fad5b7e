"""Side-by-side timings. ``python -m benchmarks`` runs each module here that defines ``rows``."""
