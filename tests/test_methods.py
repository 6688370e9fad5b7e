"""One contract for all the methods. `spectral` learns nothing, so its builders stand for `fit`."""

import functools
import inspect
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import numpy as np
import optax
import pytest

import jgw
from jgw import basins, embedding, nn, series, spectral, wavelets
from tests.compiling import compilations

pytestmark = pytest.mark.tiny

GRAPH = jgw.graph.grid(3, 4)
X = np.random.default_rng(0).normal(size=(10, 12)).cumsum(axis=1)
CLASSES = np.array([0, 0, -1, 1] * 3)


class Method(NamedTuple):
    fit: Callable
    args: tuple
    uses: list[Callable]  # of a model, returning each kind of result
    option: str = ""  # one that `train` can sweep
    prepare: Callable | None = None
    train: Callable | None = None


def learner(package, args, option, *uses):
    return Method(package.fit, args, uses, option, package.prepare, package.train)


def on_signals(*functions):
    return [lambda model, function=function: function(model, X) for function in functions]


METHODS = {
    "wavelets": learner(
        wavelets,
        (GRAPH, X),
        "ridge",
        *on_signals(wavelets.analysis, wavelets.encode, wavelets.denoise),
        lambda w: wavelets.inpaint(w, X, X[0] > 0, full_output=True),
        *on_signals(wavelets.interval, wavelets.log_prob, wavelets.calibrate),
        lambda w: wavelets.scaling_function(w, 2, 0),
        wavelets.levels,
        wavelets.regions,
        wavelets.weights,
    ),
    "series": learner(
        series,
        (GRAPH, X),
        "learning_rate",
        *on_signals(series.fill, series.surprise),
        lambda m: series.forecast(m, X, 1),
    ),
    "nn": learner(nn, (GRAPH, X, [0, 1] * 5), "learning_rate", *on_signals(nn.logits, nn.predict)),
    "embedding": learner(
        embedding, (GRAPH, CLASSES, X.T), "penalty", embedding.predict, embedding.probabilities
    ),
    "basins": learner(
        basins, (X,), "nu", *on_signals(basins.denoise, basins.equilibrium, basins.novelty)
    ),
    "spectral": Method(spectral.basis, (GRAPH,), on_signals(spectral.gft)),
    "spectral, sparse": Method(
        spectral.chebyshev,
        (GRAPH,),
        [lambda d: spectral.filter(d, X, spectral.heat(0.1)), spectral.tight_frame],
    ),
}
EVERY = pytest.mark.parametrize("name", METHODS)
LEARNERS = pytest.mark.parametrize("name", [name for name in METHODS if METHODS[name].train])


@functools.cache
def fitted(name):
    return METHODS[name].fit(*METHODS[name].args)


@functools.cache
def prepared(name):
    return METHODS[name].prepare(*METHODS[name].args)


def stacked(tree):
    return jax.tree.map(lambda leaf: jax.numpy.stack([leaf, leaf]), tree)


def options(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


@LEARNERS
def test_fit_is_prepare_and_then_train(name):
    method = METHODS[name]
    chex.assert_trees_all_equal(method.train(prepared(name)), fitted(name))
    for half in (method.prepare, method.train):
        assert options(half).items() <= options(method.fit).items()
    assert set(options(method.fit)) == {*options(method.prepare), *options(method.train)}


@LEARNERS
def test_train_is_pure_under_defaults(name):
    method = METHODS[name]
    traced = jax.jit(method.train)(prepared(name))
    rtol = 0.05 if name == "series" else 1e-3  # its network amplifies rounding, on so few cells
    chex.assert_trees_all_close(traced.report.loss, fitted(name).report.loss, rtol=rtol)


@LEARNERS
def test_new_values_of_an_option_compile_nothing(name):
    method = METHODS[name]
    with compilations() as compiled:
        jax.jit(lambda x: x)(0.0)
    assert len(compiled) == 1, "the counter must see a compilation"
    first = method.train(prepared(name), **{method.option: 0.01})
    with compilations() as compiled:
        second = method.train(prepared(name), **{method.option: 0.9})
    assert not compiled and (first.report.loss != second.report.loss).any()


@EVERY
def test_a_misspelt_option_fails_by_name_before_any_work(name):
    method = METHODS[name]
    nothing = [None] * len(method.args)  # any work on these would fail with another message
    for function, args in (method.fit, nothing), (method.prepare, nothing), (method.train, [None]):
        if function:
            with pytest.raises(TypeError, match="unexpected keyword argument 'sead'"):
                function(*args, sead=1)


@EVERY
def test_the_wrong_kind_of_model_is_a_clear_error(name):
    method, package = METHODS[name], name.partition(",")[0]
    for other in [other for other in METHODS if not other.startswith(package)]:
        for use in method.uses:
            with pytest.raises(TypeError, match=rf"is a jgw\.\w+\.\w+, but .* from jgw\.{package}"):
                use(fitted(other))
    if method.train:
        with pytest.raises(TypeError, match=f"a Problem from jgw.{package}.prepare"):
            method.train(fitted(name))
        with pytest.raises(TypeError, match=f"is a jgw.{package}.Problem"):
            method.uses[0](prepared(name))


@EVERY
def test_a_sweep_is_a_clear_error(name):
    method, sweep = METHODS[name], stacked(fitted(name))
    refusing = method.uses
    if name == "embedding":  # its results take no array, so they simply keep the sweep's axes
        chex.assert_trees_all_close(
            [use(sweep) for use in method.uses], stacked([use(fitted(name)) for use in method.uses])
        )
        refusing = [
            functools.partial(plot, GRAPH) for plot in (jgw.plot.classes, jgw.plot.embedding)
        ]
    for use in refusing:
        with pytest.raises(ValueError, match=r"sweep, of shape \(2,\).*jax\.vmap"):
            use(sweep)
    if method.train:
        with pytest.raises(ValueError, match="problem holds a whole sweep"):
            method.train(stacked(prepared(name)))
        with pytest.raises(ValueError, match=f"{method.option} has shape.*jax.vmap"):
            method.train(prepared(name), **{method.option: np.array([0.1, 0.2])})


@EVERY
def test_problems_models_and_results_save_and_load(name, tmp_path):
    method, model = METHODS[name], fitted(name)
    results = [result for use in method.uses if not callable(result := use(model))]
    things = [model, stacked(model), results]
    if method.train:
        things += [prepared(name), model.report]
    jgw.save(tmp_path / "things.npz", things)
    loaded = jgw.load(tmp_path / "things.npz")
    assert jax.tree.structure(loaded) == jax.tree.structure(things)
    chex.assert_trees_all_equal(loaded, things)


def test_a_problem_saves_an_optax_optimiser_by_name_and_refuses_code(tmp_path):
    jgw.save(tmp_path / "p.npz", prepared("nn").replace(optimizer=optax.sgd))
    assert jgw.load(tmp_path / "p.npz").optimizer is optax.sgd
    with pytest.raises(TypeError, match="optimiser of your own"):
        jgw.save(tmp_path / "p.npz", prepared("nn").replace(optimizer=lambda rate: optax.sgd(rate)))
