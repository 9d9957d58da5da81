"""Unchanged programs, on which accelerated drop-ins have publicly gone wrong."""

import pickle
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from programs import run_program

pytestmark = pytest.mark.slow


@pytest.fixture(params=["cpu", "gpu"])
def where(request):
    """The device of a program in another process."""
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def program(tmp_path, where):
    return partial(run_program, tmp_path, where)


def test_an_unchanged_programs_models_are_scikit_learns_own(program, tmp_path):
    """They pass isinstance, have scikit-learn's parameters, and load without the accelerator."""
    (tmp_path / "old.pkl").write_bytes(pickle.dumps(Ridge().fit(np.eye(4), [2, 1, 0, -1])))
    got = program("""
        import pathlib, pickle
        from sklearn.cluster import DBSCAN, dbscan
        from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
        old = pickle.loads(pathlib.Path("old.pkl").read_bytes())
        model, groups = Ridge().fit(X, y), DBSCAN(eps=1.2, min_samples=4).fit(X)
        pathlib.Path("model.pkl").write_bytes(pickle.dumps(model))
        report({
            "kinds": [isinstance(old, Ridge), issubclass(LogisticRegressionCV, LogisticRegression)],
            "labels": [groups.labels_, dbscan(X, **groups.get_params())[1]],
            "predictions": model.predict(X),
        })
    """)
    assert got["kinds"] == [True, True]
    assert got["labels"][0] == got["labels"][1]
    assert max(got["labels"][0]) >= 0
    serve = """
        import pickle, sys
        sys.modules["scrygpu"] = None
        with open("model.pkl", "rb") as file:
            report(pickle.load(file).predict(X))
    """
    assert_allclose(program(serve, launcher=[sys.executable]), got["predictions"], atol=1e-6)


def test_patching_twice_after_the_module_was_imported(program, where):
    """A module imported earlier is patched too, and one undo reverts two patches."""
    source = """
        import scrygpu
        from sklearn import decomposition
        first = decomposition.PCA
        scrygpu.patch_sklearn()
        scrygpu.patch_sklearn()
        model = decomposition.PCA(2).fit(X)
        scrygpu.unpatch_sklearn()
        gap = abs(model.transform(X) - first(2).fit_transform(X)).max()
        report([model.device_, decomposition.PCA is first, gap])
    """
    got = program(source, launcher=[sys.executable])
    assert got[:2] == [where, True]
    assert got[2] < 1e-6
