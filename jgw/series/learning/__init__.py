"""Fitting a `Series` to a table with gaps.

On the host, `codes` drops wild readings, `standards` measures each sensor, `relatives` finds which
to regress on which, `hiding` chooses cells to hide, and `problem` gathers these. `training` is
pure: `alternation` fits the Gaussian stage by `regression`, `network` trains the correction, and
`calibration` judges both.
"""
