"""The embeddings' kernels: their values, their gradients, and the recorded step."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scrygpu
from scrygpu._algorithms.mlp.architecture import Architecture
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._algorithms.mlp.trainer import Trainer
from scrygpu._algorithms.tabular.members import Split, new_run
from scrygpu._kernels.mlp.embedding import MEDIAN, SEGMENTS, TERMS, Embedding
from scrygpu._runtime.cpu import CPU

KINDS = [Embedding(2, 2, 40), Embedding(3, 0, 0), Embedding(0, 2, 40)]


def problem_and_runs(kind, rows, batch_size, dtype, members=2):
    rng = np.random.default_rng(0)
    X = np.empty((rows, kind.columns), np.float32)
    for feature in range(kind.numbers):
        X[:, 2 * feature] = np.r_[-1, 0, SEGMENTS, MEDIAN, 7, rng.uniform(0, SEGMENTS, rows - 5)]
        X[:, 2 * feature + 1] = np.r_[0, rng.standard_normal(rows - 1)]
    for category in range(kind.categories):
        X[:, 2 * kind.numbers + category] = 20 * category + rng.integers(
            3 + 14 * category, size=rows
        )
    architecture = Architecture((4 * kind.slots, 5, 3), "tanh", "softmax", embedding=kind)
    problem = Problem(
        architecture, X.astype(dtype), rng.integers(3, size=rows), None, np.dtype(dtype)
    )
    split, counts = Split(np.arange(rows), None), np.full(kind.levels, 999)
    runs = [new_run(problem, split, counts, batch_size, 1.0, seed) for seed in range(members)]
    for run in runs:
        run.parameters[-2] += 0.1 * rng.standard_normal(run.parameters[-2].shape)
    return problem, runs


def loss_by_definition(problem, parameters):
    kind, X = problem.architecture.embedding, problem.X.astype(float)
    w1, w2, b1, b2, pieces, levels = parameters
    parts = []
    for feature in range(kind.numbers):
        position, value = X[:, [2 * feature]], X[:, [2 * feature + 1]]
        ramps = np.clip(position - np.arange(SEGMENTS), 0, 1) - (np.arange(SEGMENTS) < MEDIAN)
        terms = np.hstack([np.hstack([ramps, value]) * (position >= 0), position < 0])
        parts.append(terms @ pieces[feature * TERMS : (feature + 1) * TERMS])
    parts += [levels[own.astype(int)] for own in X[:, 2 * kind.numbers :].T]
    raw = np.tanh(np.hstack(parts) @ w1 + b1) @ w2 + b2
    return np.mean(np.log(np.exp(raw).sum(axis=1)) - raw[np.arange(len(X)), problem.targets])


def trainer_for(device, problem, runs):
    trainer = Trainer(problem, runs, problem.table(device, len(problem.X)))
    trainer.state.load()
    return trainer


@pytest.fixture(params=["numpy", "compiled", "gpu"])
def form(request):
    """The device, and after how many epochs the CPU's steps are the compiled ones."""
    on_gpu = request.param == "gpu"
    with scrygpu.profile() as p:
        yield (
            request.getfixturevalue("gpu") if on_gpu else CPU,
            0 if request.param == "compiled" else 99,
        )
    assert (p.dispatches > 0) == on_gpu


@pytest.mark.quick_gpu
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_gradients_match_finite_differences(form, kind):
    device, numpy_epochs = form
    problem, runs = problem_and_runs(kind, 270, 270, np.float32 if device.is_gpu else np.float64)
    for run in runs:
        run.numpy_epochs = numpy_epochs
    trainer = trainer_for(device, problem, runs)
    results = trainer.epoch()
    # After one step at a rate of zero, Adam's mean is a share of the gradient.
    _, mean, _ = trainer.state.read([1])[0]
    point = [x.astype(float) for x in runs[1].parameters]
    assert_allclose(results[1].loss, loss_by_definition(problem, point), 1e-5)
    for values, found in zip(point, mean, strict=True):
        slopes = np.empty(values.shape)
        for place in np.ndindex(values.shape):
            before, losses = values[place], []
            for step in (1e-6, -1e-6):
                values[place] = before + step
                losses.append(loss_by_definition(problem, point))
            values[place], slopes[place] = before, (losses[0] - losses[1]) / 2e-6
        assert_allclose(found / (1 - runs[1].optimizer.momentum), slopes, 1e-4, 1e-7)
    assert max(np.abs(x).max() for x in mean[-2:]) > 1e-4


def test_every_form_takes_the_same_steps_and_leaves_absent_levels_alone(form):
    (device, numpy_epochs), found = form, []
    problem, runs = problem_and_runs(KINDS[0], 100, 16, np.float32)
    for where, epochs in ((CPU, 99), (device, numpy_epochs), (device, numpy_epochs)):
        own = copy.deepcopy(runs)
        for run in own:
            run.numpy_epochs, run.optimizer.rate = epochs, 0.01
        own[0].active = False
        trainer = trainer_for(where, problem, own)
        trainer.epoch(), trainer.epoch()
        found.append(trainer.state.final_parameters())
    for want, got, again, idle, start in zip(
        found[0][1], found[1][1], found[2][1], found[1][0], runs[0].parameters, strict=True
    ):
        assert_allclose(got, want, atol=2e-5)
        assert_array_equal(got, again)
        assert_array_equal(idle, start)
    has_moved = (found[1][1][-1] != runs[1].parameters[-1]).any(axis=1)
    assert_array_equal(np.flatnonzero(has_moved), np.unique(problem.X[:, 4:]))
