"""Tables as users hold them give one model, and bad columns are named."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from tabular_support import TINY, table

from scrygpu import TabularMLPClassifier, TabularMLPRegressor


def predictions(X, y, **params):
    return TabularMLPRegressor(**TINY | params).fit(X, y).predict(X)


def as_objects(X):
    return X.astype(object).where(X.notna(), None)


HOLDERS = {
    "polars": lambda X: pl.DataFrame(as_objects(X).to_dict("list")),
    "polars categories": lambda X: HOLDERS["polars"](X).cast({"colour": pl.Categorical}),
    "categories": lambda X: X.astype(
        {"colour": pd.CategoricalDtype(["red", "none", "green", "blue"])}
    ),
    "nullable": lambda X: X.convert_dtypes(),
    "objects": as_objects,
    "decimals": lambda X: X.assign(count=[decimal.Decimal(int(x)) for x in X["count"]]),
    "object array": lambda X: X.to_numpy(),
    "lists": lambda X: as_objects(X).to_numpy().tolist(),
    "numbered columns": lambda X: X.set_axis(range(5, 0, -1), axis=1).set_index(X.index[::-1]),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_the_same_model(holder):
    X, y = table(200)
    assert_array_equal(predictions(HOLDERS[holder](X), y), predictions(X, y))


def test_an_array_of_strings_keeps_its_numbers():
    X, y = table(200)
    X = X[["count", "colour"]].fillna("none")
    assert_array_equal(predictions(X.to_numpy().astype(str), y), predictions(X, y))


@pytest.mark.parametrize("listed", [[2], ["count"], [False, False, True, False, False]])
def test_categorical_features_takes_places_names_and_masks(listed):
    X, y = table(200)
    want = predictions(X.astype({"count": "category"}), y)
    assert_array_equal(predictions(X, y, categorical_features=listed), want)
    assert (want != predictions(X, y)).any()


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**990])
def test_the_scale_of_features_and_target_changes_nothing(scale):
    X, y = table(200)
    scaled = X.assign(size=X["size"] * scale, gaps=X["gaps"] * scale)
    assert_allclose(predictions(scaled, y * scale) / scale, predictions(X, y), 1e-12)


def test_new_levels_gaps_and_outliers_get_sensible_answers():
    X, y = table(300)
    model = TabularMLPRegressor(**TINY).fit(X.assign(empty=np.nan, constant=3), y)
    new = X[:3].assign(colour=["mauve", "teal", "mauve"], size=[np.nan, 1e300, -1e300])
    new = new.assign(empty=1.0, constant=9)
    found = model.predict(new)
    assert (np.abs(found - y.mean()) < 5 * y.std()).all()
    assert_array_equal(found, model.predict(new.assign(colour="ochre")))


def test_a_constant_target_is_predicted_exactly():
    assert_array_equal(predictions(table(120)[0], np.full(120, 7.5)), 7.5)


ROWS = 120
BAD = {
    "infinity": (np.r_[np.inf, np.zeros(ROWS - 1)], "infinity"),
    "infinite level": (pd.Categorical([-np.inf, 1.0] * (ROWS // 2)), "infinity"),
    "dates": (pd.date_range("2020", periods=ROWS), "dates"),
    "zoned dates": (pd.date_range("2020", periods=ROWS, tz="UTC"), "dates"),
    "durations": (pd.to_timedelta(np.arange(ROWS), "s"), "dates or times"),
    "date objects": ([datetime.date(2020, 1, 1)] * ROWS, "dates"),
    "dates as text": (pd.date_range("2020", periods=ROWS).astype(str), "dates"),
    "text": ([f"the parcel came {i} days late" for i in range(ROWS)], "free text"),
    "short dates": (pd.date_range("2020", periods=ROWS).strftime("%d-%b-%y"), "dates"),
    "sparse text": (
        [None if i % 3 else f"it came {i} days late" for i in range(ROWS)],
        "free text",
    ),
    "a stray string": (["?", *np.linspace(0, 1, ROWS - 1)], r"numbers as text, and '\?'"),
    "huge": (pd.Series([10**400] * ROWS, dtype=object), "range"),
    "lists": ([[1, 2]] * ROWS, "collections"),
    "complex": (np.ones(ROWS) * 1j, "Complex"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_column_is_named_and_the_earlier_fit_stays(case):
    (X, y), (values, words) = table(ROWS), BAD[case]
    model = TabularMLPRegressor(**TINY).fit(X, y)
    before = model.predict(X)
    with pytest.raises((ValueError, TypeError), match=words) as caught:
        model.fit(X.assign(odd=values), y)
    assert "'odd'" in str(caught.value)
    assert_array_equal(model.predict(X), before)


def test_numbered_columns_must_keep_their_order_too():
    X, y = table(ROWS)
    model = TabularMLPRegressor(**TINY).fit(X := X.set_axis(range(5), axis=1), y)
    with pytest.raises(ValueError, match="Column 4 is where 0 was"):
        model.predict(X.iloc[:, ::-1])


def test_identifiers_give_a_warning_and_a_duration_as_target_an_error():
    X, y = table(ROWS)
    with pytest.warns(UserWarning, match="'id' is of no use"):
        predictions(X.assign(id=[f"n{i}" for i in range(ROWS)]), y)
    with pytest.raises(ValueError, match="y holds dates or times"):
        predictions(X, pd.to_timedelta(y, "D"))


@pytest.mark.parametrize(
    ("hold", "levels", "others"),
    [
        (lambda v: pd.DataFrame({"c": pd.array(v, "Int64")}), [2**60, 2**60 + 1], [None]),
        (lambda v: pl.DataFrame({"c": v}), [2**60, 2**60 + 1], [None]),
        (lambda v: np.array(v)[:, None], ["1", "2"], ["3+"]),
        (lambda v: np.array(v, "f4" if len(v) == 2 else "f8")[:, None], [0.1, 0.2], [0.3]),
    ],
)
def test_a_level_is_the_same_whatever_rows_come_with_it(hold, levels, others):
    model = TabularMLPRegressor(**TINY, categorical_features=[0])
    alone = model.fit(hold(levels * 60), [0, 1] * 60).predict(hold(levels))
    assert alone[1] > alone[0]
    assert_allclose(model.predict(hold(levels + others))[:2], alone)


def test_a_column_that_was_empty_in_the_fit_may_hold_anything():
    X, y = table(ROWS)
    model = TabularMLPRegressor(**TINY).fit(X.assign(note=None), y)
    assert_array_equal(model.predict(X.assign(note="late")), model.predict(X.assign(note=None)))


def test_a_polars_date_is_named():
    X = pl.DataFrame({"day": [datetime.date(2020, 1, 1 + i) for i in range(9)]})
    with pytest.raises(ValueError, match="'day' holds dates"):
        TabularMLPRegressor().fit(X, np.arange(9))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X: X.drop(columns="gaps"), "gaps"),
        (lambda X: X.assign(extra=1), "extra"),
        (lambda X: X[X.columns[::-1]], "'is_new' is where 'size' was"),
        (lambda X: X.assign(size="large"), "'size' held numbers"),
        (lambda X: X.assign(colour=1), "'colour' held text"),
        (lambda X: X.assign(size=np.inf), "'size' contains infinity"),
        (lambda X: X.assign(size=pd.Timestamp(0)), "'size' holds dates"),
        (lambda X: X.assign(colour=pd.Timestamp(0)), "'colour' holds dates"),
    ],
)
def test_columns_that_differ_from_the_fits_are_named(change, words):
    X, y = table(ROWS)
    model = TabularMLPClassifier(**TINY).fit(X, y > 0)
    with pytest.raises(ValueError, match=words):
        model.predict(change(X))


@pytest.mark.parametrize(
    ("params", "arguments", "words"),
    [
        ({"categorical_features": ["shade"]}, {}, "'shade'"),
        ({"categorical_features": [5]}, {}, "has 5"),
        ({"categorical_features": [True]}, {}, "mask"),
        ({"hidden_layer_sizes": (8, 0)}, {}, "hidden_layer_sizes"),
        ({}, {"X_val": table(9)[0]}, "together"),
        ({}, {"X_val": table(9)[0], "y_val": np.full(9, 5)}, "classes that y lacks"),
        ({}, {"y": pd.Series(["a", None] * (ROWS // 2), dtype="string")}, "missing"),
        ({}, {"X": pl.LazyFrame({"a": [1]})}, "Collect"),
        ({}, {"sample_weight": -np.ones(ROWS)}, "Negative"),
        ({"class_weight": {0: 0, 1: 0}}, {}, "weight is zero"),
        ({}, {"X": csr_array(np.eye(ROWS))}, "dense"),
    ],
)
def test_bad_arguments_are_refused(params, arguments, words):
    X, y = table(ROWS)
    with pytest.raises((ValueError, TypeError), match=words):
        TabularMLPClassifier(**TINY | params).fit(**{"X": X, "y": (y > 0) * 1} | arguments)
