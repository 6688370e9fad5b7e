from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jgw import wavelets as wv
from tests.graphs import random_graph


def case(function):
    def build():
        rng = np.random.default_rng(0)
        problem = wv.prepare(random_graph(1, 16), rng.normal(size=(12, 16)))
        new = wv.Weights(*0.05 * rng.normal(size=(2, len(problem.wavelets.links.detail))))
        w = wv.with_weights(problem.wavelets, new)
        w = w.replace(statistics=w.statistics._replace(centre=jnp.asarray(rng.normal(size=16))))
        return function, w, rng.normal(size=16)

    return build


MISSING = np.arange(16) % 3 == 0
OTHERS = np.random.default_rng(1).normal(size=(7, 16)).astype(np.float32)
FUNCTIONS = {
    "analysis": wv.analysis,
    "synthesis": wv.synthesis,
    "approximation": partial(wv.approximation, level=3),
    "basis functions": lambda w, x: x * (wv.wavelet(w, 3) + wv.scaling_function(w, 2, 1)),
    "compress": partial(wv.compress, keep=0.4),
    "encode": lambda w, x: wv.decode(w, wv.encode(w, x, 0.4, refine=2)),
    "channels": lambda w, x: wv.decode(w, wv.encode(w, jnp.stack([x, x**2]), 0.4, channels=True)),
    # The centre's amount is rounded, and a finite difference here would cross one of its steps.
    "error_curve": partial(wv.error_curve, keeps=[0.2, 0.5], centre=False),
    "denoise": wv.denoise,
    "denoise soft": partial(wv.denoise, sigma=0.5, rule="soft"),
    "noise_level": wv.noise_level,
    "inpaint": partial(wv.inpaint, missing=MISSING),
    "inpaint lasso": partial(wv.inpaint, missing=MISSING, method="lasso"),
    "interval": lambda w, x: jnp.stack(wv.interval(w, x, missing=MISSING, sigma=0.3)),
    "sample": partial(wv.sample, key=jax.random.PRNGKey(0), n=2, missing=MISSING),
    "surprise": lambda w, x: wv.surprise(w, x, missing=MISSING)[~MISSING],
    "log_prob": wv.log_prob,
    "calibrate": lambda w, x: wv.log_prob(wv.calibrate(w, OTHERS + x[None] * OTHERS[::-1]), x),
}
CASES = {name: case(function) for name, function in FUNCTIONS.items()}
