"""The boosting loop around a GPU's trees: the record of scores, early stopping and the log."""

import time
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from scrygpu._algorithms.trees.booster import Booster
from scrygpu._compat.legacy import openmp_threads
from scrygpu._compat.trees.binned import Binned
from scrygpu._runtime.program import HostArray


def boost(estimator: Any, booster: Booster, train: Binned, validation: Binned | None) -> None:
    """Take over from scikit-learn's ``fit`` where its own loop would begin."""
    e, began = estimator, time.time()
    watcher = _Watcher(e, booster, train, validation) if e.do_early_stopping_ else None
    reads_loss = watcher is not None and e.scoring == "loss"
    for iteration in range(len(e._predictors), e.max_iter):
        iteration_began = time.time()
        if e.verbose >= 2:
            print(f"[{iteration + 1}/{e.max_iter}] ", end="", flush=True)  # noqa: T201
        e._predictors.append(booster.grow_iteration(reads_loss=reads_loss))
        stops = watcher is not None and watcher.should_stop()
        if e.verbose >= 2:
            e._print_iteration_stats(iteration_began)
        if stops:
            break
    if e.verbose:
        leaves = [tree.get_n_leaf_nodes() for trees in e._predictors for tree in trees]
        seconds = time.time() - began
        print(f"Fit {len(leaves)} trees in {seconds:.3f} s, ({sum(leaves)} total leaves)")  # noqa: T201
    e.train_score_, e.validation_score_ = np.array(e.train_score_), np.array(e.validation_score_)
    del e._in_fit


class _Watcher:
    """Scores each iteration. The host scores the validation set, in float64."""

    def __init__(self, e: Any, booster: Booster, train: Binned, validation: Binned | None) -> None:
        self._estimator, self._booster, self._sets = e, booster, {}
        if e.scoring != "loss":
            self._sets["train"] = Binned(*e._get_small_trainset(*train, e._random_seed)[:3])
        if validation is not None:
            self._sets["validation"] = validation
        # Any other scorer may predict on rows of its own, so it must ask the trees.
        follows = isinstance(e.scoring, str) and e.scoring in ("loss", *get_scorer_names())
        self._raw: dict[str, HostArray] = {
            name: e._raw_predict(own.X) for name, own in self._sets.items() if follows
        }

    def should_stop(self) -> bool:
        e, threads = self._estimator, openmp_threads()
        for name, raw in self._raw.items():
            e._predict_iterations(self._sets[name].X, e._predictors[-1:], raw, True, threads)
        validation = self._sets.get("validation")
        if e.scoring != "loss":
            sets = (*self._sets["train"], *(validation or (None,) * 3))
            raws = self._raw.get("train"), self._raw.get("validation")
            return bool(e._check_early_stopping_scorer(*sets, *raws))
        e.train_score_.append(-self._booster.mean_loss())
        if validation is None:
            return bool(e._should_stop(e.train_score_))
        loss = e._loss(validation.y, self._raw["validation"], validation.weights, n_threads=threads)
        e.validation_score_.append(-loss)
        return bool(e._should_stop(e.validation_score_))
