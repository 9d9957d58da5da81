"""Write your own transformer with scrygpu.ops: random convolution features for time series.

Each series holds a short burst of one of three wave shapes, at a random place in noise. A linear
model on the raw values cannot find it. Random filters, pooled over time, do not care where it is.
Run with SCRYGPU_DEVICE=gpu to use any adapter, even a software one.
"""

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

import scrygpu
from scrygpu import ops, to_device


class RandomConvolutions(TransformerMixin, BaseEstimator):
    """For each random filter, its largest response and the share of responses above zero."""

    def __init__(self, n_filters=32, dilations=(1, 2, 4), random_state=None, device="auto"):
        self.n_filters = n_filters
        self.dilations = dilations
        self.random_state = random_state
        self.device = device

    def fit(self, X, y=None):
        validate_data(self, X)
        rng = check_random_state(self.random_state)
        weights = rng.normal(size=(len(self.dilations), self.n_filters, 1, 9))
        # NumPy arrays, so that a pickle of the fitted transformer loads on any machine.
        self.weights_ = weights - weights.mean(axis=-1, keepdims=True)
        self.biases_ = rng.uniform(-1, 1, size=weights.shape[:2])
        return self

    def transform(self, X):
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        weights, biases = (to_device(x, self.device) for x in (self.weights_, self.biases_))
        features = []
        # Responses are n_filters times the size of their series, so they never leave the device.
        for rows in gen_batches(len(X), 512):
            series, pooled = to_device(X[rows, None], self.device), []
            for i, dilation in enumerate(self.dilations):
                found = ops.conv(series, weights[i], biases[i], padding="same", dilation=dilation)
                pooled += ops.max(found, axis=-1), ops.mean(found > 0, axis=-1)
            features.append(ops.concat(pooled, axis=1).numpy())
        return np.concatenate(features)


def make_series(count, length=128, burst=48):
    rng = np.random.default_rng(0)
    turns = np.arange(burst) / 16
    sine = np.sin(2 * np.pi * turns)
    shapes = np.array([sine, np.sin(4 * np.pi * turns), 3 * (turns % 1 - 0.5)])
    X, y = rng.normal(scale=0.4, size=(count, length)), rng.integers(3, size=count)
    places = rng.integers(length - burst, size=(count, 1)) + np.arange(burst)
    X[np.arange(count)[:, None], places] += shapes[y] * rng.choice([-1, 1], size=(count, 1))
    return X, y


def main():
    X_train, X_test, y_train, y_test = train_test_split(*make_series(600), random_state=0)
    raw = RidgeClassifier().fit(X_train, y_train)
    print(f"Accuracy on raw values: {raw.score(X_test, y_test):.3f}")

    model = make_pipeline(RandomConvolutions(random_state=0), StandardScaler(), RidgeClassifier(10))
    with scrygpu.profile() as p:
        accuracy = model.fit(X_train, y_train).score(X_test, y_test)
    print(f"Accuracy on convolution features: {accuracy:.3f}")
    devices = ", ".join({d.device for d in p.decisions if d.op == "conv"})
    print(f"conv ran on the {devices}: {p.dispatches} dispatches in all, {p.readbacks} readbacks")


if __name__ == "__main__":
    main()
