"""The dispatches of one training step. They are counts, so any adapter shows them."""

import statistics

import numpy as np
import pytest

import scrygpu
from scrygpu._runtime.gpu import GpuDevice

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def recorded(gpu, monkeypatch):
    """Each dispatch that is recorded, as its shader and its number of workgroups."""
    scrygpu.ops.add(np.ones(1, "f4"), 1, device="gpu")  # gets the adapter's check over with
    found, bind = [], GpuDevice.bind

    def noting(self, shader, tensors, params, groups, cost):
        found.append((shader, groups))
        return bind(self, shader, tensors, params, groups, cost)

    monkeypatch.setattr(GpuDevice, "bind", noting)
    return found


def fit(hidden, features, epochs=1):
    X = np.random.default_rng(0).random((200, features), np.float32)
    model = scrygpu.MLPClassifier(hidden, max_iter=epochs, random_state=0, device="gpu")
    with scrygpu.profile() as counted:
        model.fit(X, np.arange(200) % 10)
    return counted


def test_the_headline_step_is_eight_dispatches_that_fill_a_gpu(recorded):
    assert fit((256, 128), 784, epochs=2).dispatches == 2 * len(recorded) == 16
    assert statistics.median(groups for _, groups in recorded) >= 32


def test_odd_widths_use_the_shaders_of_whole_vectors(recorded):
    fit((8, 4), 12)
    aligned = recorded.copy()
    recorded.clear()
    fit((7, 5), 13)
    assert [shader for shader, _ in recorded] == [shader for shader, _ in aligned]
