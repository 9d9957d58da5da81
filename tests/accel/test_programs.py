"""Unchanged programs, on which accelerated drop-ins have publicly gone wrong."""

import pickle
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from programs import LAUNCHER, launch, run_program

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


def test_run_hands_over_arguments_that_look_like_its_own(tmp_path):
    """The script sees the arguments that python would give it."""
    arguments = ["--profile", "-h", "--", "--version", "two words"]
    got = run_program(tmp_path, "cpu", "import sys; report(sys.argv)", *arguments)
    assert got == ["job.py", *arguments]


def test_run_starts_a_module(tmp_path):
    """A program that is started with -m can be started that way under the launcher."""
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer" / "__init__.py").write_text("GROUPS = 3\n")
    (tmp_path / "trainer" / "__main__.py").write_text("from . import GROUPS\nprint(GROUPS)\n")
    assert launch([*LAUNCHER, "-m", "trainer"], tmp_path) == 3


def test_patched_pickle_loads_with_scikit_learn_alone(program):
    """A model that an unchanged program saves can be served where the accelerator is absent."""
    want = program("""
        import pickle
        from sklearn.linear_model import Ridge
        model = Ridge().fit(X, y)
        with open("model.pkl", "wb") as file:
            pickle.dump(model, file)
        report(model.predict(X))
    """)
    serve = """
        import pickle, sys
        sys.modules["scrygpu"] = None
        with open("model.pkl", "rb") as file:
            report(pickle.load(file).predict(X))
    """
    assert_allclose(program(serve, launcher=[sys.executable]), want, atol=1e-6)


def test_patched_isinstance_accepts_scikit_learns_own(program, tmp_path):
    """Older pickles and scikit-learn's subclasses remain instances of the imported name."""
    (tmp_path / "old.pkl").write_bytes(pickle.dumps(Ridge().fit(np.eye(4), [2, 1, 0, -1])))
    got = program("""
        import pickle
        from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
        with open("old.pkl", "rb") as file:
            old = pickle.load(file)
        report([isinstance(old, Ridge), issubclass(LogisticRegressionCV, LogisticRegression)])
    """)
    assert got == [True, True]


def test_patched_get_params_fit_scikit_learns_siblings(program):
    """An estimator's parameters can be handed to scikit-learn's matching function."""
    got = program("""
        from sklearn.cluster import DBSCAN, dbscan
        model = DBSCAN(eps=1.2, min_samples=4).fit(X)
        report([model.labels_, dbscan(X, **model.get_params())[1]])
    """)
    assert got[0] == got[1]
    assert max(got[0]) >= 0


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
