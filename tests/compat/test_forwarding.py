"""Replacing "sklearn" by "scrygpu" in an import gives ours, or else scikit-learn's own."""

import importlib
import importlib.util
import subprocess
import sys

import pytest
import sklearn

import scrygpu
from scrygpu._compat.registry import REGISTRY

MODULES = {entry.module for entry in REGISTRY.values()}
OTHERS = {"preprocessing", "pipeline", "metrics.pairwise", "feature_extraction.text"}


@pytest.mark.parametrize("name", sorted(MODULES | OTHERS))
def test_a_module_has_every_name_of_its_namesake(name):
    ours, plain = (importlib.import_module(f"{top}.{name}") for top in ("scrygpu", "sklearn"))
    exec(f"from scrygpu.{name} import *", got := {})
    assert got.keys() == {*dir(ours), "__builtins__"}
    assert got.keys() >= vars(plain).keys() & getattr(plain, "__all__", ["cosine_similarity"])
    for key in dir(ours):
        right = REGISTRY[key].ours if key in REGISTRY else getattr(plain, key)
        assert got[key] is right or got[key].__name__ == f"scrygpu.{name}.{key}"


def test_attributes_lead_to_the_same_objects():
    assert scrygpu.clone is sklearn.clone
    assert scrygpu.svm.NuSVC is sklearn.svm.NuSVC
    assert scrygpu.metrics.pairwise.rbf_kernel is scrygpu.rbf_kernel
    assert scrygpu.neural_network.TabularMLPRegressor is scrygpu.TabularMLPRegressor
    assert scrygpu.metrics.pairwise.pairwise_distances is scrygpu.pairwise_distances
    assert sklearn.metrics.pairwise.__spec__.name == "sklearn.metrics.pairwise"


@pytest.mark.parametrize("module", ["scrygpu", "scrygpu.cluster", "scrygpu.pipeline"])
def test_a_name_that_neither_has(module):
    with pytest.raises(AttributeError, match=r"no attribute 'nothing', and neither has 'sklearn"):
        _ = importlib.import_module(module).nothing
    with pytest.raises(ImportError, match=f"cannot import name 'nothing' from '{module}'"):
        exec(f"from {module} import nothing")
    assert importlib.util.find_spec(f"{module}.nothing") is None


@pytest.mark.slow
def test_experimental_names_wait_to_be_enabled():
    program = """if True:
        import sys, pytest, scrygpu
        assert not hasattr(scrygpu, "__wrapped__") and "sklearn" not in sys.modules
        with pytest.raises(ImportError, match="enable_halving_search_cv"):
            from scrygpu.model_selection import HalvingGridSearchCV
        from scrygpu.experimental import enable_halving_search_cv
        from scrygpu.model_selection import *
        assert HalvingGridSearchCV is sys.modules["sklearn.model_selection"].HalvingGridSearchCV
    """
    subprocess.run([sys.executable, "-c", program], check=True)
