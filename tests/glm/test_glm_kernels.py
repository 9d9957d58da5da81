"""The linear model's kernels agree with float64, and our L-BFGS with SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, rosen, rosen_der

from scrygpu._algorithms.glm import lbfgs
from scrygpu._kernels.glm.linear import dense_linear, empty_scores
from scrygpu._kernels.products.padding import padded_zeros, write_padded
from scrygpu._runtime.program import Program


@pytest.mark.parametrize(
    ("rows", "width", "outputs"),
    [
        (1, 1, 1),
        (2101, 7, 1),
        (9, 5001, 3),
        *(
            pytest.param(*shape, marks=pytest.mark.slow)
            for shape in [(301, 133, 10), (150, 40, 13), (70, 9, 32), (70, 9, 33)]
        ),
    ],
)
def test_scores_and_gradient(gpu, rows, width, outputs):
    rng = np.random.default_rng(0)
    X, parameters = rng.standard_normal((rows, width)), rng.standard_normal((width + 1, outputs))
    model, program = dense_linear(gpu, width, outputs, rows), Program(gpu)
    x, slopes = padded_zeros(gpu, X.shape), empty_scores(gpu, rows, outputs)
    framed = gpu.put(np.full((rows + 1, outputs + 1), 7.0))
    write_padded(gpu, x, X)
    model.write(gpu, parameters)
    model.scores(program, x, framed[:-1, :-1])
    model.scores(program, x, slopes)
    half = (rows + 1) // 2
    model.add_gradient(program, x, slopes, first=True)
    model.add_gradient(program, x[:half], slopes[:half], first=False)
    model.finish(program, rows)
    program.run(2)
    scores, gradient = gpu.read(framed, model.gradient)

    ones = np.c_[X, np.ones(rows)]
    want = ones @ parameters
    assert (np.r_[scores[-1], scores[:, -1]] == 7).all()
    assert (np.abs(scores[:-1, :-1] - want) <= 5e-7 * (np.abs(ones) @ np.abs(parameters))).all()
    ones[:half] *= 2
    own = scores[:-1, :-1]
    assert (
        np.abs(model.unpack(gradient) - ones.T @ own) <= 1e-6 * (np.abs(ones.T) @ np.abs(own))
    ).all()


@pytest.mark.parametrize("outputs", [1, 4])
def test_the_products_fill_a_gpu(gpu, outputs):
    model, program = dense_linear(gpu, 784, outputs, 20_000), Program(gpu)
    x, scores = padded_zeros(gpu, (20_000, 784)), empty_scores(gpu, 20_000, outputs)
    model.scores(program, x, scores)
    model.add_gradient(program, x, scores, first=True)
    assert min(np.prod(step.launch.grid) for step in program.steps) >= 500


def test_lbfgs_takes_scipys_steps_and_trials():
    got, want, start = [], [], np.linspace(-1, 2, 30)

    def noting(trials):
        return lambda x: (trials.append(x.copy()), (rosen(x), rosen_der(x)))[1]

    result = minimize(noting(want), start, method="L-BFGS-B", jac=True, options={"maxiter": 40})
    steps = lbfgs.descend(noting(got), lbfgs.Point(start, *noting(got)(start)), 0)
    assert [next(steps) for _ in range(40)] == [None] * 40
    assert len(want) > 42
    assert_allclose(got, want, atol=1e-7)
    assert lbfgs.out_of_iterations() == (result.status, result.message)
