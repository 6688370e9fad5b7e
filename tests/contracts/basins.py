import jax.numpy as jnp
import numpy as np

from jgw import basins


def case(function, kind="svdd"):
    def build():
        rng = np.random.default_rng(0)
        clean = 2 + rng.normal(size=(12, 3))
        return function, basins.fit(clean, kind=kind, bandwidth=1.5), np.array([9.0, -4.0, 7.0])

    return build


def denoised(model, noisy):
    return basins.denoise(model, noisy, max_steps=40).pattern


CASES = {
    "support": case(basins.support),
    "novelty": case(basins.novelty, "gp"),
    "novelty_gap": case(lambda m, x: basins.novelty(m, x.at[1].set(jnp.nan), coverage=0.8)),
    "denoise": case(lambda m, x: basins.denoise(m, x).pattern),
    "denoise_gap": case(lambda m, x: basins.denoise(m, x.at[1].set(jnp.nan)).pattern),
    "flow": case(denoised),
    "flow_gp": case(denoised, "gp"),
    "trajectory": case(lambda m, x: basins.trajectory(m, x, max_steps=5)),
    "equilibrium": case(lambda m, x: basins.equilibrium(m, x, max_steps=10).pattern),
    "denoise_tangent": case(lambda m, x: basins.denoise_tangent(m, jnp.sin(x) + 2, sigma=0.5)),
}
