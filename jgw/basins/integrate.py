"""Euler steps up the height of a `Landscape`, ending on a given height or at an equilibrium."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jgw._core import platforms
from jgw._core.blocks import accelerator_rows, anywhere, map_blocks
from jgw._core.derivatives import jvp_of_varied, with_value
from jgw._core.sharding import alike
from jgw.basins.model import BLOCK, Landscape

__all__ = ["Course", "State", "arrived", "at_rest", "begin", "path", "run"]

FLAT = 0.1  # below this speed steps may lengthen, to cover as much ground as they would at it
WINDOW = 16  # states that a gradient stores; most flows end within as many steps
SLACK = 4  # steps by which a replay, which rounds differently, may outlast its original


class Course(NamedTuple):
    """What all points share."""

    field: Landscape
    max_steps: jax.Array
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


def begin(course: Course, points: jax.Array) -> tuple[Course, State]:
    """The course and the first state, for `run` or `path`."""
    # Else a gradient in the model would sum over a mesh within steps that some devices skip.
    course, points = alike((course, points))
    field = jax.checkpoint(lambda block: course.field(block))
    height, velocity = map_blocks(field, points, size=BLOCK, work=course.field.work)
    steps = jnp.zeros_like(height, jnp.int32)
    state = State(points, height, velocity, jnp.zeros_like(height) + course.step, steps, steps > 0)
    valid = jnp.isfinite(height + course.step) & ~jnp.isnan(course.target)
    return course, state._replace(moving=valid & ~arrived(course, state) & ~at_rest(course, state))


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def run(course: Course, start: State, bound: int) -> State:
    """The final state, for ``course.max_steps ≤ bound``. Only points that move are worked on."""

    def drain(state: State, sizes: tuple[int, ...]) -> State:
        for size, rest in zip(sizes, (*sizes[1:], 0), strict=True):
            if len(state.point) > rest:
                state = jax.lax.while_loop(
                    lambda s, rest=rest: anywhere(_due(course, s).sum() > 4 * rest),  # type: ignore[misc]
                    partial(_advance_some, course, size),
                    state,
                )
        return state

    # On a CPU a few slow points must not keep a whole block busy.
    return platforms.choose(
        start,
        cpu=partial(drain, sizes=(BLOCK, 16) if len(start.point) > 64 else (64,)),
        accelerator=partial(drain, sizes=(accelerator_rows(BLOCK, course.field.work),)),
    )


def path(
    course: Course, start: State, length: int, policy: Callable | None = None
) -> tuple[State, jax.Array]:
    """The state after ``length`` steps, and the points after each, ``(length, n, n_features)``.

    A gradient stores each state, and what else the ``policy`` of `jax.checkpoint` allows.
    """

    @partial(jax.checkpoint, policy=policy)
    def step(state: State, _: None) -> tuple[State, jax.Array]:
        due = anywhere(_due(course, state))
        state = jax.lax.cond(due, partial(_advance, course), lambda s: s, state)
        return state, state.point

    return jax.lax.scan(step, start, length=length)


@partial(run.defjvp, symbolic_zeros=True)
def _run_jvp(bound: int, primals: tuple, tangents: tuple) -> tuple[State, State]:
    end = run(*primals, bound)
    return end, jvp_of_varied(partial(_replay, primals, end.steps, bound), primals, tangents)[1]


def _replay(fixed: tuple, steps: jax.Array, bound: int, course: Course, start: State) -> State:
    """`run` as a `path`, for a block of points and a `WINDOW` of steps at a time.

    Each window finds its first state anew from ``fixed``, the course and the start without their
    derivatives. So reverse mode stores one window, however many there are. The checkpoint around
    the branch keeps a window that is skipped from storing zeros in place of its states.
    """

    @jax.checkpoint
    def window(origin: State, first: jax.Array, state: State) -> State:
        again = run(fixed[0]._replace(max_steps=first), origin, bound)
        products = jax.checkpoint_policies.dots_saveable
        return path(course, with_value(state, again), min(WINDOW, bound), products)[0]

    @jax.checkpoint
    def of_block(rows: jax.Array, *block: jax.Array) -> State:
        origin = _take(fixed[1], rows)

        @jax.checkpoint
        def step(state: State, first: jax.Array) -> tuple[State, None]:
            needed = anywhere(first < steps[rows] + SLACK)
            return jax.lax.cond(needed, partial(window, origin, first), lambda s: s, state), None

        return jax.lax.scan(step, State(*block), jnp.arange(0, bound, WINDOW, jnp.int32))[0]

    order, work = jnp.argsort(steps), WINDOW * course.field.work  # a block's points stop together
    ends = map_blocks(of_block, order, *_take(start, order), size=BLOCK, work=work)
    return _take(ends, jnp.zeros_like(order).at[order].set(jnp.arange(len(order))))


def _due(course: Course, state: State) -> jax.Array:
    return state.moving & (state.steps < course.max_steps)


def _take(state: State, rows: jax.Array) -> State:
    return jax.tree.map(lambda a: a.at[rows].get(mode="clip"), state)


def _advance(course: Course, state: State) -> State:
    """Try one step. It is refused, and shortened, if it passes the target or a summit."""
    due = _due(course, state)
    gap = jnp.where(due, course.target - state.height, 0)
    climb = jnp.where(due, jnp.square(state.velocity).sum(axis=1), 1)
    limit = jnp.minimum(state.limit, course.step * jnp.maximum(1, FLAT * jax.lax.rsqrt(climb)))
    time = jnp.minimum(limit * climb, gap) / climb  # near the target, Newton's step
    point = state.point + time[:, None] * state.velocity
    height, velocity = course.field(point)

    rise, rounding = height - state.height, _rounding(course, point)
    past_target = due & (rise > gap + rounding)
    past_summit = (rise < -rounding) | ((velocity * state.velocity).sum(axis=1) < -climb / 4)
    taken = due & ~past_target & ~past_summit
    secant = jnp.where(past_target, gap, 1) / jnp.where(past_target, rise, 2)
    state = State(
        jnp.where(taken[:, None], point, state.point),
        jnp.where(taken, height, state.height),
        jnp.where(taken[:, None], velocity, state.velocity),
        jnp.where(taken, 2 * limit, secant * time),
        state.steps + due,
        state.moving,
    )
    done = arrived(course, state, 1) | at_rest(course, state, 1)
    return state._replace(moving=state.moving & ~done)


def _advance_some(course: Course, size: int, state: State) -> State:
    """`_advance` for the first ``size`` points that are moving."""
    n = len(state.point)
    if n <= size:
        return _advance(course, state)
    (index,) = jnp.nonzero(_due(course, state), size=size, fill_value=n)
    some = _advance(course, _take(state, index))
    return jax.tree.map(lambda a, part: a.at[index].set(part, mode="drop"), state, some)


def _rounding(course: Course, points: jax.Array) -> jax.Array:
    """The error to expect in a height."""
    return 4 * jnp.finfo(points.dtype).eps * (4 + course.offset + jnp.square(points).sum(axis=1))
