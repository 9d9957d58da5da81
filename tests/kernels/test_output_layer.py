"""The last layer fused with its loss, against float64. It has only a GPU form."""

import numpy as np
import pytest
from kernel_cases import ACTIVATIONS, EPS, SHAPE, SLOPES, reference_loss, targets_for
from kernel_harness import Bench
from numpy.testing import assert_allclose

from scrygpu._kernels.mlp.losses import Loss
from scrygpu._kernels.mlp.minibatch import SETTING
from scrygpu._kernels.mlp.output_layer import output_layer, output_layer_slots
from scrygpu._kernels.products.padding import row_pitch

SCALES = np.array([[0.5], [0.25]])
slow = pytest.mark.slow
on_gpus = pytest.mark.parametrize(
    "backend", ["native", pytest.param("opengl", marks=slow)], indirect=True
)


def run_layer(bench, name, activation, hidden, weights, bias, targets, rows, row_weights):
    (models, count, width), outputs = hidden.shape, bias.shape[1]
    both = bench.put_padded(np.concatenate([weights, bias[:, None]], axis=1), fill=0.0)
    gradients = bench.outputs(*((models, count, row_pitch(n)) for n in (outputs, width)))
    # More slots than these rows need, as for an epoch's short last minibatch.
    (sums,) = bench.outputs((models, output_layer_slots(count + 9)))
    settings = np.zeros((models, len(SETTING)))
    settings[:, SETTING["scale"]] = SCALES[:models, 0]
    given = None if row_weights is None else bench.put(row_weights)
    output_layer(
        bench.program, Loss(name, bench.put(targets), given, EPS, SHAPE),
        bench.put_padded(hidden), both[:, :-1], both[:, -1], activation, bench.put(rows),
        bench.put(settings), (gradients[0][..., :outputs], gradients[1][..., :width]), sums,
    )  # fmt: skip
    delta, back, partial_sums = bench.run(*gradients, sums)
    return delta[..., :outputs], back[..., :width], partial_sums.sum(1, dtype=float)


@on_gpus
@pytest.mark.parametrize(
    ("name", "activation", "weighted"),
    [
        ("softmax", "relu", False),
        ("squared", "relu", False),
        pytest.param("softmax", "tanh", True, marks=slow),
        pytest.param("logistic", "logistic", True, marks=slow),
        *(
            pytest.param(name, "identity", False, marks=slow)
            for name in ("poisson", "absolute_error", "huber", "quantile")
        ),
    ],
)
def test_loss_and_both_gradients(backend, name, activation, weighted):
    for count, width, outputs in [(1, 1, 1), (200, 128, 10), (7, 67, 16), (5, 2048, 5), (4, 3, 4)]:
        bench = Bench(backend)
        hidden = np.float64(np.float32(ACTIVATIONS[activation](bench.normal(2, count, width))))
        weights = bench.normal(2, width, outputs) / 2 ** (width.bit_length() // 2)
        bias, targets = bench.normal(2, outputs), targets_for(bench, name, outputs)
        rows = bench.rng.integers(40, size=(2, count))
        row_weights = np.abs(bench.normal(40)) if weighted else None
        delta, back, total = run_layer(
            bench, name, activation, hidden, weights, bias, targets, rows, row_weights
        )

        factors = row_weights[rows] if weighted else np.ones(rows.shape)
        losses, slopes = reference_loss(name, hidden @ weights + bias[:, None], targets[rows])
        slopes = slopes * (factors * SCALES)[..., None]
        through = SLOPES.get(activation, np.ones_like)(hidden)
        assert_allclose(total, (losses * factors).sum(1), rtol=1e-5)
        assert_allclose(delta, slopes, rtol=1e-5, atol=1e-6)
        assert_allclose(back, slopes @ weights.mT * through, rtol=1e-5, atol=1e-5)


@on_gpus
@pytest.mark.parametrize(("name", "targets"), [("softmax", [0]), ("squared", [[0.0] * 3])])
def test_nan_reaches_the_loss_and_only_its_own_row(backend, name, targets):
    hidden, rows = np.ones((1, 2, 5)), np.zeros((1, 2), int)
    hidden[0, 1, 4] = np.nan
    delta, back, total = run_layer(
        Bench(backend),
        name,
        "relu",
        hidden,
        np.ones((1, 5, 3)),
        np.ones((1, 3)),
        targets,
        rows,
        None,
    )
    assert np.isnan(total).all()
    for gradient in (delta, back):
        assert np.isfinite(gradient[0, 0]).all()
        assert np.isnan(gradient[0, 1]).all()
