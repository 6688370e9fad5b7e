"""Fitting a `Series` to a table with gaps.

On the host, `standards` measures each sensor, `relatives` finds which to regress on which,
`hiding` chooses cells to hide, and `problem` gathers these. `training` is pure: it alternates
`regression` with filling, trains the `network`, and leaves the rest to `calibration`.
"""
