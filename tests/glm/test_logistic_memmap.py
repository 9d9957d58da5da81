import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as plain

from scrygpu import LogisticRegression


@pytest.mark.parametrize(("dtype", "order"), [("i4", "C"), ("f4", "C"), ("f8", "F")])
@pytest.mark.slow
def test_a_read_only_memmap_is_not_copied(device, dtype, order, tmp_path, monkeypatch):
    monkeypatch.setattr("scrygpu._dispatch.rows._UPLOAD_ELEMENTS", 2**16)
    rng = np.random.default_rng(0)
    values = rng.integers(200, size=(12_000, 150)).astype(dtype, order)
    y = values[:, 0] + 100 * rng.standard_normal(len(values)) > 100
    weights = np.arange(len(y)) // 2000 % 3
    np.save(tmp_path / "X.npy", values)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = LogisticRegression(tol=1e-6, device=device).fit(X[:500], y[:500])

    tracemalloc.start()
    chances = model.fit(X, y, weights).predict_proba(X[:10])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * 0.6
    assert model.device_ == device
    want = plain.LogisticRegression(solver="newton-cholesky", tol=1e-10)
    assert_allclose(
        chances, want.fit(values.astype(float), y, weights).predict_proba(X[:10]), atol=1e-4
    )
