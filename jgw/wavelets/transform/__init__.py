"""The transform, for given weights.

- `tree`: the hierarchical partition, and which regions are active (§4).
- `links`: where P and U may be non-zero, and ``P 1 = 0`` (§4.2, §4.3).
- `lifting`: the equations of one level, forward and back (§2, §4.1). Accelerators run these.
- `dense`: the coarsest levels multiplied out, which saves them launches.
- `plan`: how those lie in memory, and the choice between them and a CPU's `shears`.
"""
