"""Every kernel against float64, as NumPy and on each GPU backend."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_cases import CASES, EPS, ROBUST_LOSSES, loss, product, weight_and_bias_gradients
from kernel_harness import Bench

from scrygpu._kernels.mlp import losses
from scrygpu._kernels.mlp.minibatch import SETTING
from scrygpu._kernels.products import tiles
from scrygpu._kernels.products.matmul import tile_and_span


@pytest.mark.parametrize("name", CASES)
def test_case(backend, name):
    CASES[name](Bench(backend))


@given(st.integers(1, 3), st.integers(1, 140), st.integers(0, 600), st.integers(1, 140), st.data())
def test_products_of_any_shape(backend, batch, m, k, n, data):
    flip = data.draw(st.booleans())
    product(Bench(backend), batch, m, k, n, flip, flip, shift=data.draw(st.integers(0, 3)))


@given(st.integers(1, 130), st.integers(1, 600), st.integers(1, 70))
def test_gradients_of_any_shape(backend, width, count, outputs):
    weight_and_bias_gradients(Bench(backend), width, count, outputs)


@given(st.sampled_from(["softmax", "logistic"]), st.integers(1, 300), st.integers(2, 300))
def test_losses_of_any_shape(backend, name, count, outputs):
    loss(Bench(backend), name, count, outputs)


def test_the_cases_reach_every_tile():
    assert tile_and_span(2, 63, 15, 65)[0] == tiles.SMALL
    assert tile_and_span(70, 65, 17, 17)[0] == tiles.NARROW
    assert tile_and_span(70, 63, 15, 65)[0] == tiles.MEDIUM
    assert tile_and_span(32, 250, 19, 255)[0] == tiles.LARGE
    assert tile_and_span(1, 66, 1030, 70) == (tiles.MEDIUM, 128)


@pytest.mark.parametrize("kind", ["discrete", "integrated", "unknown", "software"])
def test_only_discrete_cards_and_software_default_to_the_large_tile(kind):
    gpu = SimpleNamespace(adapter=SimpleNamespace(kind=kind), tiles={})
    large = tiles.LARGE if kind in ("discrete", "software") else tiles.MEDIUM
    assert tiles.tuned(gpu, tiles.LARGE) == tiles.default_tile(gpu, tiles.LARGE) == large
    gpu.tiles = {"large": tiles.LARGE.name}
    assert tiles.tuned(gpu, tiles.LARGE) == tiles.LARGE


def test_a_long_product_is_cut_into_short_dispatches(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "rates", gpu.rates._replace(flops=1e7))
    bench = Bench(gpu)
    product(bench, 2, 600, 40, 200)
    assert len(bench.program.steps) > 10
    assert max(step.seconds for step in bench.program.steps) < 0.11


def test_a_grid_folds_into_two_dimensions(gpu, monkeypatch):
    monkeypatch.setitem(gpu.adapter.limits, "max-compute-workgroups-per-dimension", 7)
    for name in CASES:
        if name.startswith(("product-2-600", "strided_copy", "gather", "loss", "optimizer-adam")):
            CASES[name](Bench(gpu))


def loss_of_one_row(device, name, raw, targets):
    bench = Bench(device)
    gradient = device.zeros((1, 1, len(raw)))
    sums = device.zeros((1, losses.loss_slots(device, 1, len(raw))))
    spec = losses.Loss(name, bench.put(targets), None, EPS, 0.75)
    settings = bench.put(np.ones((1, len(SETTING))))
    losses.loss_and_gradient(
        bench.program, spec, bench.put([[raw]]), bench.put([[0]]), settings, gradient, sums
    )
    return bench.run(sums, gradient)


@pytest.mark.parametrize("name", ["softmax", "logistic", "squared", "poisson", *ROBUST_LOSSES])
def test_nan_reaches_the_loss_and_the_gradient(backend, name):
    targets = [0] if name == "softmax" else [[1.0, 0.0, 1.0]]
    total, gradient = loss_of_one_row(backend, name, [5.0, np.nan, 0.0], targets)
    assert np.isnan(total).all()
    assert np.isnan(gradient[0, 0, 1])


@pytest.mark.parametrize(("name", "targets"), [("softmax", [0]), ("logistic", [[1.0, 0.0]])])
def test_a_confident_prediction_keeps_its_small_loss(gpu, name, targets):
    total, _ = loss_of_one_row(gpu, name, [12.0, 0.0 if name == "softmax" else -80.0], targets)
    assert total.item() == pytest.approx(np.log1p(np.exp(-12)), rel=1e-5)
