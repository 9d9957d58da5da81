"""Compares six regressors on a table of numbers, gaps and categories, and explains the forest."""

import sys

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import KNNImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR

table = pd.read_csv(sys.argv[1])
X, X_test, y, y_test = train_test_split(table.drop(columns="y"), table["y"], random_state=0)
prepare = make_column_transformer(
    (make_pipeline(StandardScaler(), KNNImputer()), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)

models = {
    "ridge": RidgeCV(),
    "lasso": LassoCV(),
    "neighbours": KNeighborsRegressor(15),
    "boosting": HistGradientBoostingRegressor(random_state=0),
    "SVR": SVR(),
    "random forest": RandomForestRegressor(n_jobs=-1, random_state=0),
}
for name, model in models.items():
    print(f"{name}: {cross_val_score(make_pipeline(prepare, model), X, y, cv=3).mean():.4f}")

search = GridSearchCV(make_pipeline(prepare, SVR()), {"svr__C": [0.3, 1, 3]}, cv=3).fit(X, y)
print(f"tuned SVR, held out: {search.score(X_test, y_test):.4f}")

forest = make_pipeline(prepare, models["random forest"]).fit(X, y)
found = permutation_importance(forest[-1], forest[0].transform(X_test), y_test, random_state=0)
shares = found.importances_mean / found.importances_mean.sum()
print(f"share of the most important feature: {shares.max():.4f}")
