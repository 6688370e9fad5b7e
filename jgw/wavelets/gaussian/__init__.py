"""The density that a transform defines on signals, and what follows from it.

Analysis is an invertible map c = A x with inverse S, so a model of the coefficients is one of
signals. With white ξ, a signal is

    x = mean + scale · S C^½ ξ,        C = diag(spread) (I + Fᵀ F) diag(spread)

The few rows of F are *factors*: patterns in which the coefficients vary together. The covariance
K = S C Sᵀ and the precision Q = Aᵀ C⁻¹ A each cost two transforms.

- `operators` applies C, K and Q.
- `prior` sets the mean and the scale for each signal, and `wild` finds the readings to distrust.
- `posterior` conditions on the readings, by conjugate gradients with `preconditioner`.
- `doubt` finds its variances, with `probes`.

`jgw.wavelets.learning.statistics` measures the mean, the spreads and the factors.
"""
