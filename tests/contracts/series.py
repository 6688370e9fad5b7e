from functools import partial

import jax
import jax.numpy as jnp

from jgw import series
from tests import sensors

HIDDEN = sensors.HIDDEN[:20]


def case(function):
    def build():
        with jax.enable_x64(False):
            m = sensors.model().replace(blend=jnp.array([0.5, 0.2, 0.3]))
        return lambda m, x: function(m, jnp.where(HIDDEN, jnp.nan, x)), m, sensors.TRUTH[:20]

    return build


FUNCTIONS = {
    "fill": series.fill,
    "interval": lambda m, x: jnp.stack(series.interval(m, x)),
    "sample": partial(series.sample, key=jax.random.PRNGKey(0), n=2),
    "forecast": partial(series.forecast, steps=2),
    "surprise": lambda m, x: series.surprise(m, x)[~HIDDEN],
}
CASES = {name: case(function) for name, function in FUNCTIONS.items()}
