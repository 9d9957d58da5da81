"""SHAP, imbalanced-learn, Optuna and a notebook's kernel give their usual results."""

import contextlib
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import optuna
import pytest
import shap
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score

import scrygpu
from scrygpu import accel

pytestmark = pytest.mark.slow
rng = np.random.default_rng(0)
X = rng.standard_normal((90, 12))
y = X[:, 0] - X[:, 1] + 0.3 * rng.standard_normal(90)


@contextlib.contextmanager
def accelerated(device, *ops):
    """Turn accel on for a block, in which scrygpu must serve these calls."""
    accel.install()
    try:
        with scrygpu.config_context(device=device), scrygpu.profile() as p:
            yield
    finally:
        accel.uninstall()
    assert set(ops) <= {d.op for d in p.decisions if d.code != "uncovered"}


def assert_explains(explainer, model):
    total = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    assert_allclose(total, model.predict(X), atol=1e-6)


def test_shap_explains_boosted_trees(device):
    model = scrygpu.HistGradientBoostingRegressor(max_iter=3, max_leaf_nodes=4, device=device)
    assert_explains(shap.TreeExplainer(model.fit(X, y)), model)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "ExtraTreesRegressor"])
def test_shap_explains_forests(device, name):
    model = getattr(scrygpu, name)(3, max_depth=4, random_state=0, device=device)
    assert_explains(shap.TreeExplainer(model.fit(X, y)), model)


def test_shap_recognises_an_unchanged_programs_models(device):
    with accelerated(device, "HistGradientBoostingRegressor.fit", "Ridge.fit"):
        trees = HistGradientBoostingRegressor(max_iter=3, max_leaf_nodes=4)
        for model in (trees.fit(X, y), Ridge().fit(X, y)):
            assert_explains(shap.Explainer(model, None if model is trees else X), model)


def test_imbalanced_learn_searches_through_us(device):
    def probabilities():
        model = make_pipeline(SMOTE(random_state=0), LogisticRegression(tol=1e-8))
        return model.fit(X, y > 1).predict_proba(X)

    with accelerated(device, "NearestNeighbors.kneighbors", "LogisticRegression.fit"):
        found = probabilities()
    assert_allclose(found, probabilities(), atol=1e-4)


def test_optuna_finds_the_same_values_in_its_threads(device):
    def values():
        def objective(trial):
            with scrygpu.config_context(device=device):
                return cross_val_score(Ridge(trial.suggest_float("a", 0, 99)), X, y, cv=2).mean()

        study = optuna.create_study()
        for alpha in (0.1, 1, 10, 50):
            study.enqueue_trial({"a": alpha})
        study.optimize(objective, n_trials=4, n_jobs=2)
        return sorted(trial.value for trial in study.trials)

    with accelerated(device, "Ridge.fit"):
        found = values()
    assert_allclose(found, values(), atol=1e-5)


def test_the_example_notebook_runs_in_a_kernel(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "notebook.ipynb", 4)
    unload = "%unload_ext scrygpu\nimport scrygpu\nscrygpu.accel.is_installed()"
    reload = "%load_ext scrygpu.accel\nscrygpu.accel.is_installed()"
    notebook.cells += map(nbformat.v4.new_code_cell, (unload, reload))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    table, *rest = (output["data"] for output in outputs)
    score, kind, unloaded, loaded = (data["text/plain"] for data in rest)
    assert all(op in table["text/html"] for op in ("<table", "PCA.fit", "StandardScaler.fit"))
    assert float(score) > 0.95
    assert kind.startswith("sklearn.neighbors")
    assert (unloaded, loaded) == ("False", "True")
