"""``scrygpu.to_sklearn`` leaves nothing of ours, at any depth, and changes nothing."""

import pickle
from collections import deque

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.pipeline import Pipeline

import scrygpu
from scrygpu import PCA, KNeighborsRegressor, Ridge

X = np.random.default_rng(0).standard_normal((30, 4))
y = X[:, 0] - X[:, 1]


@pytest.mark.parametrize("search", [scrygpu.GridSearchCV, model_selection.GridSearchCV])
def test_a_search_over_pipelines_of_ensembles(search):
    columns = ColumnTransformer([("pca", PCA(2), [0, 1, 2])])
    stack = StackingRegressor([("near", KNeighborsRegressor(2))], Ridge(), cv=2)
    grid = {"last": [stack, BaggingRegressor(Ridge(), 2, random_state=0)]}
    model = search(Pipeline([("columns", columns), ("last", Ridge())]), grid, cv=2).fit(X, y)
    before = pickle.dumps(model)
    plain = scrygpu.to_sklearn(model)
    assert b"scrygpu" not in pickle.dumps(plain)
    assert plain.cv_results_["param_last"][0] is plain.cv_results_["params"][0]["last"]
    assert_allclose(plain.predict(X), model.predict(X))
    assert pickle.dumps(model) == before


def test_a_plain_search_within_ours():
    inner = model_selection.GridSearchCV(Pipeline([("last", Ridge())]), {"last": [Ridge(2)]}, cv=2)
    model = scrygpu.GridSearchCV(inner, {"cv": [2]}, cv=2).fit(X, y)
    assert b"scrygpu" not in pickle.dumps(model.to_sklearn())


def test_containers_keep_their_shape_and_what_they_share():
    model = Ridge().fit(X, y)
    given = {"pair": (model, deque([model])), "array": np.array([model]), "kind": Ridge, "n": 3}
    given["all"] = given
    plain = scrygpu.to_sklearn(given)
    assert plain["pair"][0] is plain["pair"][1][0] is plain["array"][0]
    assert type(plain["array"][0]) is plain["kind"] is linear_model.Ridge
    assert plain["all"] is plain
    assert not np.shares_memory(plain["pair"][0].coef_, model.coef_)


def test_estimators_in_pandas_tables_are_converted():
    pd = pytest.importorskip("pandas")
    model = scrygpu.Ridge()
    cells = pd.Series([model, {"step": model}, [model], np.ones(1), "text"], index=[7, 7, 1, 2, 3])
    frame = pd.DataFrame({"score": 0.5, "model": cells})
    plain_frame, plain_cells, plain = scrygpu.to_sklearn([frame, cells, model])
    for found in (plain_frame["model"].tolist(), plain_cells.tolist()):
        assert found[:3] == [plain, {"step": plain}, [plain]]
        assert (found[3].shape, found[4]) == ((1,), "text")
    assert frame.iat[0, 1] is cells.iat[0] is model
    assert scrygpu.to_sklearn(frame[3:4]).iat[0, 1].shape == (1,)
    assert scrygpu.to_sklearn(cells[1:2]).iat[0].keys() == {"step"}
