"""Tune a neural network on handwritten digits, and see where it ran and why.

Only the import of MLPClassifier differs from plain scikit-learn. No GPU or driver is needed.
Run with SCRYGPU_DEVICE=gpu to train on a GPU however small the job is.
"""

from collections import Counter

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import scrygpu
from scrygpu import MLPClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

pipeline = Pipeline(
    [
        ("scale", StandardScaler()),
        ("mlp", MLPClassifier(learning_rate_init=0.01, tol=1e-3, random_state=0)),
    ]
)
grid = {"mlp__hidden_layer_sizes": [(32,), (64, 32)], "mlp__alpha": [1e-4, 1e-1]}
search = GridSearchCV(pipeline, grid, cv=3)

with scrygpu.profile() as p:
    search.fit(X_train, y_train)
    accuracy = search.score(X_test, y_test)

print(f"Best parameters: {search.best_params_}")
print(f"Test accuracy: {accuracy:.3f}")
print(f"The best model was fitted on: {search.best_estimator_['mlp'].device_}")

# A reason can quote the size of its call, so show the last one of each kind.
calls = Counter((d.op, d.device) for d in p.decisions)
reasons = {(d.op, d.device): d.reason for d in p.decisions}
for (op, device), count in calls.items():
    print(f"{op} ran {count} times on the {device.upper()}: {reasons[op, device]}")
