"""MLflow, on local files, records and saves what it would without scrygpu."""

import sys

import pytest

from programs import run_program

pytestmark = pytest.mark.slow

PROGRAM = """
    import warnings, mlflow, scrygpu
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV

    def logged(model):
        with scrygpu.profile() as p, mlflow.start_run() as run:
            model.fit(X, y)
        data = mlflow.get_run(run.info.run_id).data
        served = {d.op for d in p.decisions if d.code != "uncovered"}
        return [data.params.get("alpha"), "training_score" in data.metrics, "Ridge.fit" in served]

    found = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        mlflow.sklearn.autolog(log_models=False)
        found["after us"] = logged(Ridge(2))
        found["search"] = logged(GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2))
        scrygpu.accel.uninstall()
        found["alone"] = logged(Ridge(3))
        scrygpu.accel.install()
        found["before us"] = logged(Ridge(4))
        found["warnings"] = [sum("scrygpu.accel" in str(w.message) for w in caught)]
        scrygpu.Ridge().fit(X, y).fit(X, y)
        found["warnings"].append(sum("scrygpu.accel" in str(w.message) for w in caught))
    mlflow.sklearn.autolog(disable=True)
    found["disabled"] = logged(Ridge(5))
    model = Ridge().fit(X, y)
    mlflow.sklearn.save_model(model, "model", pip_requirements=["scikit-learn"])
    report([found, model.predict(X)])
"""
SERVE = """
    import sys, mlflow.sklearn
    sys.modules["scrygpu"] = None
    report(mlflow.sklearn.load_model("model").predict(X))
"""


def test_autolog_in_either_order_and_save_model(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'runs.db'}")
    found, predictions = run_program(tmp_path, "cpu", PROGRAM)
    assert found == {
        "after us": ["2", True, True],
        "search": [None, True, True],
        "alone": ["3", True, False],
        "before us": ["4", True, True],
        "warnings": [0, 1],
        "disabled": [None, False, True],
    }
    served = run_program(tmp_path, "cpu", SERVE, launcher=[sys.executable])
    assert served == pytest.approx(predictions)
