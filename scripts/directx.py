"""Checks scrygpu on DirectX 12, in Windows' Python. See scripts/directx."""
# ruff: noqa: T201

import sys
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import scrygpu
from benchmarks.data import DEBIAN_FASHION_MNIST, FashionMNIST
from scrygpu._commands.check import check

TOLERANCE = 2e-3


def fits_as_scikit_learn(device: str) -> bool:
    # The last minibatch is short.
    data = FashionMNIST(DEBIAN_FASHION_MNIST, 1100, "float64")
    X, y = data.load()
    params = {"hidden_layer_sizes": (256, 128), "max_iter": 3, "random_state": 0}
    expected = MLPClassifier(**params).fit(X, y).loss_curve_
    with scrygpu.config_context(strict=True), scrygpu.profile() as counted:
        model = scrygpu.MLPClassifier(**params, device=device).fit(X, y)
    error = np.abs(np.divide(model.loss_curve_, expected) - 1).max()
    print(f"\nMLPClassifier((256, 128)) on {data}: {counted.dispatches} dispatches on {device}.")
    print(f"Its loss curve is within {error:.1e} of scikit-learn's, allowed {TOLERANCE:.0e}.")
    return model.device_ == "gpu" and counted.dispatches > 0 and error <= TOLERANCE


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    (device,) = (f"gpu:{a.index}" for a in scrygpu.devices() if a.backend == "D3D12")
    sys.exit(not all([check(device) == 0, fits_as_scikit_learn(device)]))
