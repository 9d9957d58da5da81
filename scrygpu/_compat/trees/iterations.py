"""Adds a GPU's trees to scikit-learn's model, with its scores, early stopping and log."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from scrygpu._algorithms.trees.booster import Binned, Settings, boost
from scrygpu._compat.private import SKLEARN_VERSION, common
from scrygpu._compat.progress import Reporter
from scrygpu._compat.trees.predictors import predictor_of
from scrygpu._compat.trees.preparation import prepare
from scrygpu._compat.trees.progress import BoostingProgress
from scrygpu._kernels.trees.tree import Limits
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import HostArray


def limits_of(e: Any, rows: int) -> Limits:
    depth, least = min(e.max_depth or rows, rows), min(e.min_samples_leaf, rows)
    leaves = min(e.max_leaf_nodes or rows, rows // least, 2 ** min(depth, 32))
    return Limits(leaves, depth, least, float(e.l2_regularization), SKLEARN_VERSION >= (1, 10))


def fit_on_gpu(gpu: GpuDevice, e: Any, data: dict[str, Any], reporter: Reporter) -> None:
    """Fit a model that holds a working copy of the estimator's state."""
    progress = BoostingProgress(e, reporter, e.verbose)
    train, *validation = prepare(e, data)
    progress.open_log()
    # As within scikit-learn's fit, scores are lists and predictions take binned rows.
    e.train_score_, e.validation_score_ = e.train_score_.tolist(), e.validation_score_.tolist()
    e._in_fit, mapper = True, e._bin_mapper
    has_missing = train.X.max(axis=0) == mapper.missing_values_bin_idx_
    features = np.c_[mapper.n_bins_non_missing_, has_missing, mapper.is_categorical_]
    limits, reads_loss = limits_of(e, len(train.X)), e.do_early_stopping_ and e.scoring == "loss"
    draw = partial(_draw_masks, len(features), e.max_features) if e.max_features < 1 else None
    to_come = e.max_iter - len(e._predictors)
    settings = Settings(e.loss, mapper.n_bins, limits, e.learning_rate, to_come, reads_loss, draw)
    generator = e._feature_subsample_rng
    booster = boost(gpu, train, features, e._raw_predict(train.X), settings, generator)
    should_stop = _early_stopping(e, train, *validation) if e.do_early_stopping_ else None
    for _ in range(to_come):
        progress.begin()
        trees, loss = next(booster)
        e._predictors.append([predictor_of(tree, mapper, has_missing) for tree in trees])
        stops = should_stop and should_stop(loss)
        if progress.end() or stops:
            break
    progress.finish()


def _draw_masks(width: int, share: float, generator: np.random.Generator, count: int) -> HostArray:
    """Draw the features of ``count`` searches, as the installed scikit-learn would."""
    size, masks = max(1, math.ceil(share * width)), np.zeros((count, width), bool)
    if SKLEARN_VERSION < (1, 10):
        masks[:, :size] = True
        return generator.permuted(masks, axis=1)
    for mask in masks:
        mask[generator.choice(width, size, replace=False)] = True
    return masks


def _early_stopping(e: Any, train: Binned, held_out: Binned | None = None) -> Callable[..., bool]:
    """Return a function that scores the last iteration, given its loss, and says if to stop."""
    sample = None
    if e.scoring != "loss":
        sample = Binned(*e._get_small_trainset(*train, e._random_seed)[:3])
    # Any other scorer may predict on rows of its own, so it must ask the trees.
    follows = isinstance(e.scoring, str) and e.scoring in ("loss", *get_scorer_names())
    raws = [e._raw_predict(own.X) if own and follows else None for own in (sample, held_out)]

    def should_stop(train_loss: float) -> bool:
        threads = common.openmp_threads()
        for own, raw in zip((sample, held_out), raws, strict=True):
            if own and follows:
                e._predict_iterations(own.X, e._predictors[-1:], raw, True, threads)
        if sample:
            return bool(e._check_early_stopping_scorer(*sample, *(held_out or (None,) * 3), *raws))
        e.train_score_.append(-train_loss)
        if held_out:
            loss = e._loss(held_out.y, raws[1], held_out.weights, n_threads=threads)
            e.validation_score_.append(-loss)
        return bool(e._should_stop(e.validation_score_ if held_out else e.train_score_))

    return should_stop
