"""Early stopping, warm starts, errors, and what can be done with a fitted model."""

import copy
import pickle
import re
import sys

import numpy as np
import pytest
from boosting_support import (
    assert_same_fit,
    bits,
    check_parity,
    fit_both,
    generator_state,
    model,
    table,
    trees,
    weights,
    with_gaps,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence

from support import NO_DRIVER, run_python

pytestmark = pytest.mark.usefixtures("gpu")
slow = pytest.mark.slow
STOPS = {"early_stopping": True, "n_iter_no_change": 2, "tol": 0.05, "max_iter": 40}
STOPS |= {"learning_rate": 0.4, "max_leaf_nodes": 3}


def own_scorer(estimator, X, y, sample_weight=None):
    return estimator.score(X[::2], y[::2])


@pytest.mark.parametrize("fraction", [0.2, *(pytest.param(x, marks=slow) for x in (100, None))])
@pytest.mark.parametrize("scoring", ["loss", "r2", None, own_scorer])
def test_early_stopping(scoring, fraction):
    ours, _ = check_parity(
        "squared", *table(), weights(), scoring=scoring, validation_fraction=fraction, **STOPS
    )
    assert ours.n_iter_ < 40


@slow
@pytest.mark.parametrize("loss", ["binary", "multiclass"])
@pytest.mark.parametrize("scoring", ["loss", "accuracy"])
def test_early_stopping_on_stratified_labels(loss, scoring):
    assert check_parity(loss, *table(loss), scoring=scoring, **STOPS)[0].n_iter_ < 40


@slow
@pytest.mark.parametrize("scoring", ["loss", "r2"])
def test_large_tables_stop_early_by_default(scoring):
    ours, _ = check_parity("squared", *table(rows=12_000), scoring=scoring, max_iter=2)
    assert len(ours.validation_score_) == 3


@slow
@pytest.mark.parametrize("loss", ["poisson", "multiclass"])
@pytest.mark.parametrize("early_stopping", [True, "auto"])
def test_a_given_validation_set(loss, early_stopping):
    X_val, y_val = table(loss, rows=300, seed=5)
    fit = {"X_val": X_val, "y_val": y_val, "sample_weight_val": weights(300)}
    check_parity(loss, *table(loss), fit=fit, early_stopping=early_stopping)


@pytest.mark.parametrize("devices", [("gpu", "gpu"), ("cpu", "gpu"), ("gpu", "cpu")], ids="-".join)
@pytest.mark.parametrize(
    ("loss", "scoring"), [("squared", "r2"), pytest.param("multiclass", "loss", marks=slow)]
)
def test_warm_start(loss, scoring, devices):
    X, y = table(loss)
    options = {"warm_start": True, "max_features": 0.6, "early_stopping": True, "scoring": scoring}
    ours = model(loss, devices[0], max_iter=1, **options).fit(X, y)
    first = bits(ours)
    ours = pickle.loads(pickle.dumps(ours)).set_params(device=devices[1], max_iter=3).fit(X, y)
    assert ours.device_ == devices[1]
    assert bits(ours)[: len(first)] == first
    assert_same_fit(ours, model(loss, None, **options).fit(X, y), X)


@pytest.mark.parametrize("loss", ["binary", "multiclass"])
def test_a_classifiers_warm_start_is_one_long_fit(loss):
    X, y = table(loss)
    ours = model(loss, max_iter=1, warm_start=True).fit(X, y).set_params(max_iter=3).fit(X, y)
    assert ours.device_ == "gpu"
    assert bits(ours) == bits(model(loss).fit(X, y))


def test_warm_start_with_nothing_left_to_do():
    X, y = table()
    ours = model(warm_start=True).fit(X, y)
    before = bits(ours)
    assert bits(ours.fit(X, y)) == before
    with pytest.raises(ValueError, match="must be larger"):
        ours.set_params(max_iter=1).fit(X, y)


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_error_in_mid_fit_leaves_the_earlier_fit(device, error, warm_start):
    def scorer(estimator, X, y):
        if estimator.n_iter_ == 3:
            raise error
        return estimator.score(X, y)

    X, y = table()
    options = {"scoring": scorer, "early_stopping": True, "max_features": 0.5, "max_iter": 1}
    ours = model(device=device, warm_start=warm_start, **options).fit(X, y)
    before = copy.deepcopy(ours)
    with pytest.raises(error):
        ours.set_params(max_iter=5).fit(X, -y)
    assert vars(ours).keys() == vars(before).keys()
    assert (bits(ours), generator_state(ours)) == (bits(before), generator_state(before))
    assert_array_equal(ours.train_score_, before.train_score_, strict=True)


def pickling_scorer(estimator, X, y):
    return float(pickle.loads(pickle.dumps(estimator)).n_iter_)


def test_a_scorer_may_pickle_the_model(device):
    ours = model(device=device, scoring=pickling_scorer, early_stopping=True).fit(*table())
    assert ours.train_score_.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("params", "change"),
    [
        ({}, lambda X, y: (X, y[1:])),
        ({}, lambda X, y: (X[:0], y[:0])),
        ({}, lambda X, y: (X, y * np.nan)),
        ({}, lambda X, y: (sparse.csr_array(X), y)),
        ({}, lambda X, y: (X, y, np.ones(3))),
        ({}, lambda X, y: (X, y, 0 * y)),
        ({"loss": "poisson"}, lambda X, y: (X, y)),
        ({"max_bins": 256}, lambda X, y: (X, y)),
        ({"categorical_features": [0]}, lambda X, y: (X, y)),
        ({"monotonic_cst": [1]}, lambda X, y: (X, y)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*monotonic_cst is CPU-only")
def test_bad_input_gets_scikit_learns_error(params, change):
    errors = []
    for device in ("gpu", None):
        with pytest.raises((ValueError, TypeError)) as caught:
            model(device=device, **params).fit(*change(*table()))
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("verbose", [0, 1, 2])
def test_verbose_output(capsys, verbose):
    logs = []
    for device in ("gpu", None):
        model(device=device, verbose=verbose, early_stopping=True).fit(*table())
        logs.append(re.sub(r"[\d.]+ ?s\b", "T", capsys.readouterr().out).splitlines())
    assert logs[0] == logs[1]
    assert bool(logs[0]) == bool(verbose)


def test_staged_predictions_and_partial_dependence():
    X, y = table("binary")
    pair = fit_both("binary", X, y)
    assert_allclose(*(list(own.staged_predict_proba(X)) for own in pair), atol=1e-6)
    assert_array_equal(list(pair[0].staged_predict(X))[-1], pair[0].predict(X))
    curves = (partial_dependence(own, X, [3], method="recursion")["average"] for own in pair)
    assert_allclose(*curves, atol=1e-6)


def test_what_shap_reads():
    """Its TreeExplainer asks for scikit-learn's class, and reads the nodes' fields by position."""
    X, y = table()
    X = with_gaps(X)
    ours, theirs = fit_both("squared", X, y)
    assert isinstance(ours, type(theirs))

    def leaf_value(nodes, row, place=0):
        value, count, feature, threshold, gap_left, left, right, _, _, is_leaf, *_ = nodes[place]
        if is_leaf:
            return value
        assert count == nodes[left][1] + nodes[right][1]
        goes_left = gap_left if np.isnan(row[feature]) else row[feature] <= threshold
        return leaf_value(nodes, row, left if goes_left else right)

    sums = [sum(leaf_value(tree.nodes.tolist(), row) for tree in trees(ours)) for row in X[:100]]
    assert_allclose(sums + ours._baseline_prediction[0], ours.predict(X[:100]), atol=1e-12)


@pytest.mark.parametrize("scoring", ["loss", "accuracy", None])
def test_pickle_and_to_sklearn(scoring):
    X, y = table("binary")
    ours, theirs = fit_both("binary", X, y, early_stopping=True, scoring=scoring)
    plain = ours.to_sklearn()
    assert type(plain) is type(theirs)
    assert vars(plain).keys() == vars(theirs).keys() - {"_raw_predict"}
    assert b"scrygpu" not in pickle.dumps(plain)
    for other in (plain, pickle.loads(pickle.dumps(ours))):
        assert_array_equal(other.predict_proba(X), ours.predict_proba(X))


@slow
def test_a_model_predicts_without_a_gpu(tmp_path):
    X, y = table()
    ours = model().fit(X, y)
    (tmp_path / "model").write_bytes(pickle.dumps((ours, X, ours.predict(X))))
    code = """
        import pickle
        model, X, want = pickle.load(open("model", "rb"))
        print((model.predict(X) == want).all())
    """
    assert run_python(code, env=NO_DRIVER, cwd=tmp_path) == "True\n"


def test_nothing_in_scikit_learn_is_patched():
    def names():
        prefixes = ("sklearn.ensemble._hist", "sklearn._loss")
        modules = [own for name, own in list(sys.modules.items()) if name.startswith(prefixes)]
        kinds = [v for own in modules for v in vars(own).values() if isinstance(v, type)]
        return [{k: id(v) for k, v in vars(own).items()} for own in modules + kinds]

    def scorer(*_):
        during.append(names())
        return 0.0

    options, during = {"early_stopping": True, "scoring": scorer, "max_iter": 1}, []
    theirs = model(device=None, **options).fit(*table())
    before, during = names(), []
    ours = model(**options).fit(*table())
    assert [*during, names()] == [before] * 5
    assert vars(ours._loss).keys() == vars(theirs._loss).keys()
