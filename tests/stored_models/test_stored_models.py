"""Models that earlier versions stored still load, predict and train on."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from store_models import FOLDER, MODELS, main, moved_to, output, train_on

from scrygpu._compat.base import FORMAT_VERSION, DropIn

# A classifier holds a LabelBinarizer, which warns under any other release of scikit-learn.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("format_*/*.pkl")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_stored_model_predicts_and_resumes(device, path):
    model = moved_to(device, pickle.loads(path.read_bytes()))
    tolerance = {"cpu": 1e-9, "gpu": 1e-5}[device]
    with np.load(path.with_suffix(".npz")) as stored:
        X, y = stored["X"], stored["y"]
        assert_allclose(output(model, X), stored["output"], tolerance, tolerance)
        single = path.stem.endswith("float32")
        rounding = 1e-5 if single else 1e-9  # scikit-learn gets only the rounded coefficients
        if getattr(model, "normalization", None):
            with pytest.raises(ValueError, match="cannot express normalization"):
                model.to_sklearn()
        elif isinstance(model, DropIn):
            assert_allclose(output(model.to_sklearn(), X), stored["output"], rounding, rounding)
        if single:
            assert_allclose(output(model, X.astype(np.float32)), stored["output"], 1e-5, 1e-5)
        # The float64 answers of linear models run no shader, but their fits do.
        if hasattr(model, "coef_") or hasattr(model, "components_"):
            assert_allclose(output(model.fit(X, y), X), stored["output"], 1e-5, 1e-5)
        # Boosted trees predict on the CPU, and train on by a warm start.
        if hasattr(model, "n_trees_per_iteration_"):
            model.set_params(warm_start=True, max_iter=model.n_iter_ + 2)
            want = model.to_sklearn().fit(X, y)
            assert_allclose(output(model.fit(X, y), X), output(want, X), tolerance, tolerance)
        if hasattr(model, "fit_predict") and not hasattr(model, "predict"):
            assert_allclose(model.fit_predict(X), stored["output"], 0)
        # The descent magnifies rounding, so a second map is only about as good.
        if hasattr(model, "embedding_"):
            assert model.kl_divergence_ == pytest.approx(model.fit(X).kl_divergence_, rel=0.1)
        if "resumed" in stored:
            assert_allclose(
                output(train_on(model, X, y), X), stored["resumed"], tolerance, tolerance
            )


def test_every_estimator_is_stored_in_the_current_format():
    stored = {path.stem for path in FOLDER.glob(f"format_{FORMAT_VERSION}/*.pkl")}
    assert stored == set(MODELS), "run python -m tests.stored_models.store_models"


@pytest.mark.parametrize("name", MODELS)
def test_a_newer_format_is_refused_with_both_versions(name, monkeypatch):
    model = pickle.loads((FOLDER / f"format_{FORMAT_VERSION}" / f"{name}.pkl").read_bytes())
    with monkeypatch.context() as patch:
        patch.setattr("scrygpu._compat.base.FORMAT_VERSION", FORMAT_VERSION + 1)
        newer = pickle.dumps(model)
    message = f"in format {FORMAT_VERSION + 1}.* up to {FORMAT_VERSION}; upgrade scrygpu"
    with pytest.raises(ValueError, match=message):
        pickle.loads(newer)


def test_the_script_overwrites_nothing(tmp_path):
    folder = tmp_path / f"format_{FORMAT_VERSION}"
    folder.mkdir()
    for name in MODELS:
        (folder / f"{name}.pkl").write_bytes(b"old")
    main(tmp_path)
    assert {path.read_bytes() for path in folder.iterdir()} == {b"old"}
