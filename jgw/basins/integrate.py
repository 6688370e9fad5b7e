"""Euler steps up the height of a `Landscape`, ending on a given height or at an equilibrium."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core import platforms
from jgw._core.blocks import accelerator_rows, map_blocks
from jgw.basins.model import BLOCK, Landscape

__all__ = ["Course", "State", "arrived", "at_rest", "path", "run"]

FLAT = 0.1  # below this speed steps may lengthen, to cover as much ground as they would at it


class Course(NamedTuple):
    """What all points share."""

    field: Landscape
    target: jax.Array  # the height to stop at
    step: jax.Array
    offset: jax.Array  # the mean pattern's length in bandwidths, which adds to the rounding


class State(NamedTuple):
    """One row for each point."""

    point: jax.Array
    height: jax.Array
    velocity: jax.Array
    limit: jax.Array  # the longest step to try next
    steps: jax.Array
    moving: jax.Array


def arrived(course: Course, state: State, margin: float = 2) -> jax.Array:
    """Whether each point is at the target height or above, up to rounding.

    A moving point must meet ``margin=1``, so that it still meets 2 when it is measured again.
    """
    return course.target - state.height <= margin * _rounding(course, state.point)


def at_rest(course: Course, state: State, margin: float = 2) -> jax.Array:
    """Whether each point is at an equilibrium; ``margin`` is as in `arrived`."""
    tolerance = margin * jnp.minimum(5e-5 + _rounding(course, state.point), 0.01)
    return jnp.square(state.velocity).sum(axis=1) <= tolerance**2


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def run(course: Course, points: jax.Array, max_steps: int) -> State:
    """The final state. Only points that still move are worked on; derivatives replay `path`."""

    def drain(state: State, sizes: tuple[int, ...]) -> State:
        for size, rest in zip(sizes, (*sizes[1:], 0), strict=True):
            if len(points) > rest:
                state = jax.lax.while_loop(
                    lambda s, rest=rest: s.moving.sum() > 4 * rest,  # type: ignore[misc]
                    partial(_advance_some, course, max_steps, size),
                    state,
                )
        return state

    # On a CPU a few slow points must not keep a whole block busy.
    return platforms.choose(
        _start(course, points),
        cpu=partial(drain, sizes=(BLOCK, 16) if len(points) > 64 else (64,)),
        accelerator=partial(drain, sizes=(accelerator_rows(BLOCK, course.field.work),)),
    )


def path(course: Course, points: jax.Array, max_steps: int) -> tuple[State, jax.Array]:
    """The final state, and the points after each step, ``(max_steps, n, n_features)``."""

    @jax.checkpoint
    def step(state: State, _: None) -> tuple[State, jax.Array]:
        advance = partial(_advance, course, max_steps)
        state = jax.lax.cond(state.moving.any(), advance, lambda s: s, state)
        return state, state.point

    return jax.lax.scan(step, _start(course, points), length=max_steps)


@run.defjvp
def _run_jvp(max_steps: int, primals: tuple, tangents: tuple) -> tuple[State, State]:
    return jax.jvp(lambda course, points: path(course, points, max_steps)[0], primals, tangents)


def _start(course: Course, points: jax.Array) -> State:
    height, velocity = map_blocks(course.field, points, size=BLOCK, work=course.field.work)
    steps = jnp.zeros_like(height, jnp.int32)
    state = State(points, height, velocity, jnp.full_like(height, course.step), steps, steps > 0)
    valid = jnp.isfinite(height + course.step) & ~jnp.isnan(course.target)
    return state._replace(moving=valid & ~arrived(course, state) & ~at_rest(course, state))


def _advance(course: Course, max_steps: int, state: State) -> State:
    """Try one step. It is refused, and shortened, if it passes the target or a summit."""
    gap = jnp.where(state.moving, course.target - state.height, 0)
    climb = jnp.where(state.moving, jnp.square(state.velocity).sum(axis=1), 1)
    limit = jnp.minimum(state.limit, course.step * jnp.maximum(1, FLAT * jax.lax.rsqrt(climb)))
    time = jnp.minimum(limit * climb, gap) / climb  # near the target, Newton's step
    point = state.point + time[:, None] * state.velocity
    height, velocity = course.field(point)

    rise, rounding = height - state.height, _rounding(course, point)
    past_target = state.moving & (rise > gap + rounding)
    past_summit = (rise < -rounding) | ((velocity * state.velocity).sum(axis=1) < -climb / 4)
    taken = state.moving & ~past_target & ~past_summit
    secant = jnp.where(past_target, gap, 1) / jnp.where(past_target, rise, 2)
    state = State(
        jnp.where(taken[:, None], point, state.point),
        jnp.where(taken, height, state.height),
        jnp.where(taken[:, None], velocity, state.velocity),
        jnp.where(taken, 2 * limit, secant * time),
        state.steps + state.moving,
        state.moving,
    )
    done = arrived(course, state, 1) | at_rest(course, state, 1) | (state.steps >= max_steps)
    return state._replace(moving=state.moving & ~done)


def _advance_some(course: Course, max_steps: int, size: int, state: State) -> State:
    """`_advance` for the first ``size`` points that are moving."""
    n = len(state.point)
    if n <= size:
        return _advance(course, max_steps, state)
    (index,) = jnp.nonzero(state.moving, size=size, fill_value=n)
    some = _advance(course, max_steps, jax.tree.map(lambda a: a.at[index].get(mode="clip"), state))
    return jax.tree.map(lambda a, part: a.at[index].set(part, mode="drop"), state, some)


def _rounding(course: Course, points: jax.Array) -> jax.Array:
    """The error to expect in a height."""
    return 4 * jnp.finfo(points.dtype).eps * (4 + course.offset + jnp.square(points).sum(axis=1))
