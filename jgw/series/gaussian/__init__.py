"""The Gaussian model of a table: that of `jgw.wavelets.gaussian`, with a time axis.

Each wavelet coefficient c = A z follows an autoregression of order 2. Two more *chains* do the same
for the vertices, in opposite orders, and also regress each on the vertices like it that come before
it. Any one is a density whose innovations are independent, and the model is their geometric mean:

    Q = Σ Bᵀ B / n_chains + anchor,        B z = a chain's innovations over their deviations

The *anchor* is diagonal. It gives the two steps before a table deviation 1, and holds every other
step very weakly to the mean, so that no fill can run away. Arrays are ``(n_vertices, n_times)``.

- `basis` applies A, and `chains` B and Q.
- `banded` solves each vertex's own part of Q along time.
- `posterior` conditions on the readings, by conjugate gradients with `preconditioner`.
"""
