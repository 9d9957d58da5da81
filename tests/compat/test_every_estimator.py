"""What holds for every estimator in the table, however it is given parameters, state or data."""

import contextlib
import inspect
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier, is_regressor

import scrygpu
from benchmarks.estimators import ESTIMATORS, TABLE, as_queries, find
from estimator_cases import ANSWERING, Case, Data, answer, assert_close
from scrygpu._compat.registry import ADDED, REGISTRY
from scrygpu._dispatch import execute

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "error:overflow"
)
DATA = Data.of(300)
each_estimator = pytest.mark.parametrize("row", ESTIMATORS.values(), ids=ESTIMATORS)


@pytest.fixture
def on_device(device):
    """Sets the device for estimators that are left on "auto"."""
    with scrygpu.config_context(device=device, strict=True):
        yield


def fit(model, data=DATA):
    return Case(type(model)).fit(model, data)


def test_the_table_has_a_row_for_each_registry_entry():
    # The cross-validation functions place no work, and tests/search covers them.
    assert TABLE.keys() == {name for name in REGISTRY if not name.startswith("cross_val")}
    public = {name for name in scrygpu.__all__ if hasattr(getattr(scrygpu, name), "fit")}
    assert ESTIMATORS.keys() | ADDED.keys() == public


def narrowed(value, dtype):
    if type(value) in (list, tuple):
        return type(value)(narrowed(item, dtype) for item in value)
    fits = type(value) is int and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    return dtype(value) if fits else value


@each_estimator
@pytest.mark.usefixtures("on_device")
def test_numpy_integers_act_as_pythons_do(row):
    want = answer(fit(row.make()), DATA.X)
    for dtype in (np.int8, np.uint8, np.int16):
        model = row.make()
        params = {name: narrowed(value, dtype) for name, value in model.get_params().items()}
        fit(model.set_params(**params))
        assert_array_equal(answer(model, DATA.X), want, dtype.__name__)
        assert all(model.get_params()[name] is value for name, value in params.items())
        if hasattr(model, "kneighbors"):
            assert_array_equal(model.kneighbors(DATA.X, dtype(127)), model.kneighbors(DATA.X, 127))


@each_estimator
@pytest.mark.usefixtures("on_device")
def test_a_subclass_may_skip_the_constructor(row):
    model = row.make()
    plain, want = row.make(package="sklearn"), answer(fit(model), DATA.X)
    settings = {name: getattr(model, name) for name in vars(plain)}

    def preset(parent, signature):
        def construct(self):
            vars(self).update(settings)

        construct.__signature__ = signature
        return type("Preset", (parent,), {"__init__": construct})()

    signatures = [inspect.signature(type(plain).__init__)]
    # Some of scikit-learn's own fits cannot do without the parameters in the signature.
    with contextlib.suppress(KeyError):
        fit(preset(type(plain), None))
        signatures.append(None)
    for signature in signatures:
        fitted = fit(preset(type(model), signature))
        assert_array_equal(answer(fitted, DATA.X), want)
        assert type(fitted.to_sklearn()) is type(plain)


def as_lists(value):
    if type(value) is list:
        return [as_lists(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


@each_estimator
@pytest.mark.usefixtures("on_device")
def test_fitted_attributes_may_be_assigned_as_lists(row):
    model = fit(row.make())
    want, holder = answer(model, DATA.X), getattr(model, "best_estimator_", model)
    classes = model.predict(DATA.X) if is_classifier(model) else None
    for name, value in list(vars(holder).items()):
        if name.endswith("_") and isinstance(value, np.ndarray | list):
            setattr(holder, name, as_lists(value))
            assert_close(answer(model, DATA.X), want, name)
    assert_close(answer(pickle.loads(pickle.dumps(model)), DATA.X), want, "a pickle")
    if classes is not None:
        assert_array_equal(model.predict(DATA.X), classes)


@each_estimator
def test_a_users_own_lists_are_left_alone(row):
    model = row.make()
    lists = {"log_": ["start", 1], "groups_": [[0, 1], [2]], "_history": [], "notes": [1]}
    vars(model).update(lists)
    answer(fit(fit(model)), DATA.X)
    assert all(getattr(model, name) is value for name, value in lists.items())
    assert lists == {"log_": ["start", 1], "groups_": [[0, 1], [2]], "_history": [], "notes": [1]}


@each_estimator
def test_an_answer_adds_no_attribute_that_other_threads_could_trip_over(row):
    model = pickle.loads(pickle.dumps(fit(row.make())))
    before = list(vars(model))
    answer(model, DATA.X)
    assert list(vars(model)) == before


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV"])
def test_a_subclass_may_keep_its_coefficients_behind_a_property(name):
    hidden = property(lambda self: self._kept, lambda self, value: setattr(self, "_kept", value))
    model = fit(type("Hiding", (find(name),), {"coef_": hidden})())
    assert_array_equal(model.coef_, fit(find(name)()).coef_)
    assert "coef_" not in vars(model)


def transfers(call, X):
    """Return what a call gives for an Array of X, having checked how much of X it moved.

    Beside what it reads back for X on the host, it may download a sample, or X once if it says so.
    """
    on_gpu = scrygpu.to_device(X, "gpu")
    with scrygpu.profile() as usual:
        want = call(X)
    with scrygpu.profile() as p:
        got = call(on_gpu)
    # A call that float64 keeps on the CPU for any input has said so already.
    news = [d for d in p.decisions if d not in usual.decisions or not usual.dispatches]
    said_so = any(d.code == "float64" for d in news)
    assert p.bytes_downloaded - usual.bytes_downloaded < (0.5 + said_so) * X.nbytes, p
    assert said_so or p.bytes_uploaded <= max(usual.bytes_uploaded - X.nbytes / 2, X.nbytes / 2), p
    assert (p.dispatches > 0) >= (usual.dispatches > 0), p
    return got, want


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("row", TABLE.values(), ids=TABLE)
def test_an_array_is_downloaded_only_with_a_reason_and_then_once(row):
    data = Data.of(1000 if row.name in ("KernelRidge", "SVC", "SVR") else 4000, width=32)
    few = data.X[:40]
    with scrygpu.config_context(device="gpu", strict=True):
        if not row.is_estimator:
            assert_close(*transfers(lambda X: row.call(X, few)(), data.X), row.name)
            return
        got, want = transfers(lambda X: fit(row.make(), Data(X, data.labels, data.values)), data.X)
        assert_close(answer(got, few), answer(want, few), "the fit")
        assert b"Array" not in pickle.dumps(got).replace(b"MaskedArray", b"")
        if any(hasattr(want, method) for method in ANSWERING):
            model = fit(row.make(), Data.of(300, width=32))
            answer(model, few)  # what stays on the device between calls is then there
            assert_close(
                *transfers(lambda X: answer(model, X), as_queries(model, data.X)), "the answer"
            )


def assert_covers(ours, theirs):
    """Each of scikit-learn's parameters has its place, kind and default. Ours displace none."""
    ours, theirs = (dict(inspect.signature(function).parameters) for function in (ours, theirs))
    # Up to 1.7 this old name passes through our **kwds, and None for the new one means True.
    if theirs.pop("force_all_finite", None):
        theirs["ensure_all_finite"] = theirs["ensure_all_finite"].replace(default=True)
    assert [name for name in ours if name in theirs] == list(theirs)
    for name, parameter in theirs.items():
        assert ours[name].kind == parameter.kind, name
        assert repr(ours[name].default) == repr(parameter.default), name
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            assert list(ours).index(name) == list(theirs).index(name), name


@pytest.mark.parametrize("name", TABLE)
def test_signatures_cover_scikit_learns(name):
    ours, theirs = find(name), find(name, "sklearn")
    assert_covers(ours, theirs)
    for method, function in inspect.getmembers(theirs, inspect.isfunction):
        if name in ESTIMATORS and not re.fullmatch(r"_.*|set_\w+_request", method):
            assert_covers(getattr(ours, method), function)


@pytest.mark.parametrize("name", TABLE)
def test_the_docstring_describes_every_parameter(name):
    ours = find(name)
    entries = re.findall(r"(?m)^\**(\w+(?:, \w+)*) ?:", inspect.getdoc(ours))
    assert set(", ".join(entries).split(", ")) >= inspect.signature(ours).parameters.keys()


def state_of(model):
    return {name: (id(value), repr(value)) for name, value in vars(model).items()}


@each_estimator
@pytest.mark.usefixtures("on_device")
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_a_failed_fit_changes_nothing(row, monkeypatch):
    fresh, model, other = row.make(), fit(row.make()), Data.of(90, width=7)
    want, run = answer(model, DATA.X), execute._run

    def fail_at_the_end(*args):
        run(*args)
        raise ValueError("The route's result was lost.")

    def assert_fails(data):
        for estimator in (fresh, model):
            before = state_of(estimator)
            with pytest.raises(ValueError):  # noqa: PT011 (each estimator words its own)
                fit(estimator, data)
            assert state_of(estimator) == before

    invalid = np.inf if hasattr(model, "missing_values") else np.nan
    assert_fails(Data(other.X * invalid, other.labels * np.nan, other.values * np.nan))
    if is_classifier(model) or is_regressor(model):
        assert_fails(Data(other.X[1:], other.labels, other.values))
    with monkeypatch.context() as patch:
        patch.setattr(execute, "_run", fail_at_the_end)
        assert_fails(other)
    assert_array_equal(answer(model, DATA.X), want)
