"""The sparse kernels and their bridge to users' layout, against dense products."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from jax.test_util import check_grads
from numpy.testing import assert_allclose

from jgw._core import lbfgs, sparse
from jgw._core.blocks import along_vertices
from jgw.wavelets.transform import shears


@jax.jit
def apply(a, x):
    return along_vertices(sparse.product, a, x, n_out=a.shape[0])


@pytest.mark.parametrize("batch", [(), (0,), (1,), (3, 2), (131,)])
@pytest.mark.parametrize("density", [0, 0.4])
def test_product(batch, density, x64):
    host = sp.random_array((20, 30), density=density, rng=0)
    x = np.random.default_rng(0).normal(size=(*batch, 30))
    assert_allclose(apply(sparse.matrix(host), x), x @ host.toarray().T, atol=1e-12)


def test_every_transformation_passes_through_the_primitive(x64):
    host = sp.random_array((6, 9), density=0.5, rng=0)
    a, m = sparse.matrix(host), host.toarray()
    x = jnp.asarray(np.random.default_rng(0).normal(size=(70, 9)))
    assert_allclose(jax.vmap(apply, (None, 1))(a, x.T), x @ m.T)
    assert_allclose(jax.hessian(lambda v: (apply(a, v) ** 2).sum())(x[0]), 2 * m.T @ m)
    assert_allclose(jax.linear_transpose(lambda v: apply(a, v), x[0])(x[0, :6])[0], x[0, :6] @ m)
    swept = jax.vmap(lambda s: apply(a.replace(weights=s * a.weights), x))(jnp.array([1.0, 2.0]))
    assert_allclose(swept[1], 2 * x @ m.T)
    check_grads(lambda w, v: apply(a.replace(weights=w), v), (a.weights, x[:2]), order=2)


@pytest.mark.parametrize("inverse", [False, True])
def test_shears_and_their_reversible_gradient(inverse, x64):
    rng = np.random.default_rng(0)
    steps, dense = [], np.eye(60)
    for _ in range(3):
        written, read = np.split(rng.permutation(60), 2)
        step = rng.choice(written, 300), rng.choice(read, 300), 0.1 * rng.normal(size=300)
        dense += sp.coo_array((step[2], step[:2]), shape=(60, 60)) @ dense
        steps.append(step)
    s, places, _ = shears.lay_out(steps)
    dense, x = np.linalg.inv(dense) if inverse else dense, jnp.asarray(rng.normal(size=(60, 4)))
    assert_allclose(s.weights.ravel()[places[1]], steps[1][2])
    assert_allclose(shears.shear(s, x, inverse=inverse), dense @ x)

    def gradient(run):
        return jax.grad(lambda w, x: jnp.sin(run(s.replace(weights=w), x)).sum(), (0, 1))(
            s.weights, x
        )

    stored = gradient(lambda s, x: shears.shear(s, x, inverse=inverse))
    undone = gradient(lambda s, x: shears.shear_reversibly(s, x, inverse))
    assert_allclose(undone[1], stored[1])
    real = np.concatenate(places)
    assert_allclose(undone[0].ravel()[real], stored[0].ravel()[real], atol=1e-12)


def test_lbfgs_solves_least_squares_and_reports_a_cut_off(x64):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(40, 10)) * np.geomspace(1, 30, 10), rng.normal(size=40)
    solve = jax.jit(
        lambda n: lbfgs.minimize(lambda p: ((a @ p - b) ** 2).sum(), jnp.zeros(10), n, 1e-13)
    )
    assert_allclose(solve(500).params, np.linalg.lstsq(a, b)[0], atol=1e-5)
    assert solve(500).converged and not solve(3).converged and solve(3).iterations == 3
