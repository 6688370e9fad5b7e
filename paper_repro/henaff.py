"""The gradients printed by Henaff, Bruna and LeCun (2015), as Edwards and Xie compare with them.

As printed they lack the forward Fourier transforms, so they multiply values on vertices by values
on frequencies. The code that those authors released is correct; this is the misprint.
"""

import flax.linen as linen
import jax
import jax.numpy as jnp

import jgw


class Conv(jgw.nn.SpectralConv):
    """`SpectralConv`, with the same weights and output, but the printed gradients."""

    @linen.compact
    def __call__(self, basis, signal, pooling=None):
        shape = (self.n_weights, signal.shape[-2], self.features)
        kernel = self.param("kernel", linen.initializers.lecun_normal(batch_axis=0), shape)
        spline = jgw.nn.spline_matrix(basis, self.n_weights, knots=self.knots)
        pool = jnp.eye(basis.n_vertices)
        pool = pool if pooling is None else jgw.nn.mean_pool(pooling, pool)
        y = _convolve(basis.vectors, pool, jnp.einsum("kt,tio->kio", spline, kernel), signal)
        if self.use_bias:
            y += self.param("bias", linen.initializers.zeros, (self.features,))[:, None]
        return y


class Network(linen.Module):
    """C20 P C50 P R F, starting from the same weights as ``GraphCNN.paper(knots="rank")``."""

    @linen.compact
    def __call__(self, hierarchy, x, keys=None):
        for level, features in enumerate([20, 50]):
            layer = Conv(features, 60, "rank", name=f"SpectralConv_{level}")
            x = layer(hierarchy.domains[level], x, hierarchy.poolings[level])
        return linen.Dense(10)(jax.nn.relu(x).reshape(len(x), -1))


@jax.custom_vjp
def _convolve(vectors, pool, multipliers, f):
    spectra = jnp.einsum("ksi,kio->kso", jnp.einsum("nk,sin->ksi", vectors, f), multipliers)
    return jnp.einsum("mk,kso->som", pool.T @ vectors, spectra)


def _backward(saved, g):
    vectors, pool, multipliers, f = saved
    g = jnp.einsum("nm,som->nso", pool, g)
    d_f = jnp.einsum("mn,nsi->sim", vectors, jnp.einsum("nso,nio->nsi", g, multipliers))
    d_multipliers = jnp.einsum("mn,nio->mio", vectors, jnp.einsum("nso,sin->nio", g, f))
    return None, None, d_multipliers, d_f  # the basis and the pooling are never trained here


_convolve.defvjp(lambda *args: (_convolve(*args), args), _backward)
