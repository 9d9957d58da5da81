"""Probabilities from decision values, by the methods that libsvm uses.

Each pair of classes gets Platt's sigmoid (Lin, Lin and Weng, 2007), and the pairs are coupled by
the second method of Wu, Lin and Weng (2004).
"""

import numpy as np
from scipy.special import expit

from scrygpu._runtime.program import HostArray

FOLDS = 5
_LEAST_CHANCE = 1e-7


def folds_of(count: int, seed: int) -> HostArray:
    """Return each row's fold, as libsvm draws them: Fisher and Yates's shuffle, Lemire's bounds."""
    words = np.random.RandomState(seed)
    drawn = iter(words.randint(0, 2**32, 2 * count + 64, np.uint32).tolist())
    order = list(range(count))
    for i in range(count):
        left = count - i
        while (product := next(drawn) * left) & 0xFFFFFFFF < 2**32 % left:
            pass
        j = i + (product >> 32)
        order[i], order[j] = order[j], order[i]
    folds = np.empty(count, np.intp)
    folds[order] = np.repeat(np.arange(FOLDS), np.diff(np.arange(FOLDS + 1) * count // FOLDS))
    return folds


def fit_sigmoid(decisions: HostArray, is_positive: HostArray) -> tuple[float, float]:
    """Return A and B, for a chance of 1 / (1 + exp(A × decision + B)), by Newton's method."""
    positives, negatives = np.count_nonzero(is_positive), np.count_nonzero(~is_positive)
    target = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    design = np.column_stack([decisions, np.ones(len(decisions))])

    def loss(point: HostArray) -> float:
        z = design @ point
        return float(target @ z + np.logaddexp(0, -z).sum())

    point = np.array([0.0, np.log((negatives + 1) / (positives + 1))])
    for _ in range(100):
        chance = expit(-design @ point)
        gradient = design.T @ (target - chance)
        if np.abs(gradient).max() < 1e-5:
            break
        hessian = (design.T * (chance * (1 - chance))) @ design + 1e-12 * np.eye(2)
        step, before = -np.linalg.lstsq(hessian, gradient, rcond=0)[0], loss(point)
        lengths = (2.0**-halvings for halvings in range(34))
        enough = (
            t for t in lengths if loss(point + t * step) < before + 1e-4 * t * gradient @ step
        )
        if not (length := next(enough, 0)):
            break
        point += length * step
    return float(point[0]), float(point[1])


def couple(decisions: HostArray, slopes: HostArray, offsets: HostArray, classes: int) -> HostArray:
    """Return each row's class probabilities. They stop short of the optimum where libsvm's do."""
    wins = np.clip(expit(-(decisions * slopes + offsets)), _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    first, second = np.triu_indices(classes, 1)
    beats = np.zeros((len(wins), classes, classes))
    beats[:, first, second], beats[:, second, first] = wins, 1 - wins
    form = -beats * beats.mT
    form[:, range(classes), range(classes)] = (beats**2).sum(axis=1)

    chances, open_rows = np.full((len(wins), classes), 1 / classes), np.arange(len(wins))
    for _ in range(max(100, classes)):
        p = chances[open_rows]
        image = np.vecdot(form, p[:, None])
        goes_on = np.abs(image - np.vecdot(p, image)[:, None]).max(axis=1) >= 0.005 / classes
        open_rows, form, p = open_rows[goes_on], form[goes_on], p[goes_on]
        if not len(open_rows):
            break
        image = image[goes_on]
        for t in range(classes):
            step = (np.vecdot(p, image) - image[:, t]) / form[:, t, t]
            p[:, t] += step
            image += step[:, None] * form[:, t]
            p, image = p / (1 + step[:, None]), image / (1 + step[:, None])
        chances[open_rows] = p
    return chances
