"""Learning the transform.

- `problem.prepare`, on the host: `training_signals` and `smooth_prior` (§4.4), then `partitions`
  (§4.5).
- `training.train`, which is pure: `greedy` (Equation 2, §4.3), then `joint`, then `statistics`.
- `fitting.fit`: one after the other.
"""
