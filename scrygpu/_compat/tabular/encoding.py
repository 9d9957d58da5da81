"""Learns how to encode a table's columns, and turns a table into the embeddings' rows."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from scrygpu._algorithms.tabular.numbers import Knots, knots_of, place
from scrygpu._compat.tabular.columns import Column
from scrygpu._compat.tabular.text import check_is_category
from scrygpu._kernels.mlp.embedding import Embedding
from scrygpu._runtime.program import HostArray

# A level with fewer rows is pooled with the unseen ones, which so get an embedding that is trained.
_LEAST_ROWS = 2
_LEVELS_FOR_ONE_VECTOR = 8
# Float32 holds a level's number exactly.
_MOST_LEVELS = 2**24


def learn(e: Any, columns: Sequence[Column], weights: HostArray) -> None:
    """Set the attributes that :func:`encode` reads, from the rows that have any weight."""
    listed, used = _listed(e, len(columns)), weights > 0
    is_inferred = isinstance(e.categorical_features, str)
    declared = listed | [is_inferred and column.has_category_dtype for column in columns]
    e.is_categorical_ = declared | [not column.is_numeric() for column in columns]
    e.categories_, e._knots, e._vectors, e._kinds = [], [], [], []
    for column, is_category, is_declared in zip(columns, e.is_categorical_, declared, strict=True):
        if not is_category:
            e._knots.append(tuple(knots_of(column.numbers()[used], weights[used])))
            continue
        levels, codes = column.levels(takes_dates=is_declared)
        counts = dict.fromkeys(levels, 0)
        for level, count in zip(levels, np.bincount(codes, used).tolist(), strict=True):
            counts[level] += count
        if not (is_declared or column.has_category_dtype):
            check_is_category(column, counts)
        e._kinds.append(_kinds_of(levels) | ({"dates"} if is_declared else set()))
        kept = sorted((level for level in counts if counts[level] >= _LEAST_ROWS), key=_order)
        e.categories_.append(np.array(kept, object))
        e._vectors.append(1 + (len(kept) > _LEVELS_FOR_ONE_VECTOR))
    if embedding_of(e).levels > _MOST_LEVELS:
        raise ValueError(f"The categories have over {_MOST_LEVELS // 2:,} levels. Pool rare ones.")


def embedding_of(e: Any) -> Embedding:
    levels = sum(
        count * (len(own) + 1) for own, count in zip(e.categories_, e._vectors, strict=True)
    )
    return Embedding(len(e._knots), sum(e._vectors), levels)


def encode(e: Any, columns: Sequence[Column]) -> HostArray:
    """Return the rows as ``_kernels/mlp/embedding.py`` describes them."""
    kind = embedding_of(e)
    out = np.empty((kind.columns, len(columns[0].values)), np.float32)
    numeric = (column for column, own in zip(columns, e.is_categorical_, strict=True) if not own)
    for feature, (column, knots) in enumerate(zip(numeric, e._knots, strict=True)):
        # A column that was empty in the fit may now hold anything, which can teach nothing.
        numbers = column.numbers() if len(knots[0]) else np.full(out.shape[1], np.nan)
        out[2 * feature], out[2 * feature + 1] = place(numbers, Knots(*knots))
    others = (column for column, own in zip(columns, e.is_categorical_, strict=True) if own)
    slot, first = 2 * kind.numbers, 0
    for column, known, kinds, vectors in zip(
        others, e.categories_, e._kinds, e._vectors, strict=True
    ):
        codes = _codes(column, known, kinds)
        for start in accumulate([len(known) + 1] * (vectors - 1), initial=first):
            out[slot], slot = start + codes, slot + 1
        first += vectors * (len(known) + 1)
    return np.ascontiguousarray(out.T)


def _kinds_of(levels: list[Any]) -> set[str]:
    return {"text" if isinstance(x, str) else "numbers" for x in levels if x is not None}


def _codes(column: Column, known: HostArray, kinds: set[str]) -> HostArray:
    """Number each row's level from 1, with 0 for one that is rare or unseen."""
    levels, codes = column.levels(takes_dates="dates" in kinds)
    before, now = kinds - {"dates"}, _kinds_of(levels)
    if before and now and before.isdisjoint(now):
        raise ValueError(
            f"Column {column.name} held {min(before)} in fit, but now holds {min(now)}."
        )
    numbers = {level: number for number, level in enumerate(known, 1)}
    return np.array([numbers.get(level, 0) for level in levels])[codes]


def _order(level: Any) -> tuple[int, Any]:
    return (0, 0) if level is None else (1 + isinstance(level, str), level)


def _listed(e: Any, count: int) -> HostArray:
    """Return the mask that ``categorical_features`` gives by names, by places or as a mask."""
    given, mask = e.categorical_features, np.zeros(count, bool)
    if given is None or isinstance(given, str) or not len(given := np.asarray(list(given))):
        return mask
    if given.dtype.kind == "b":
        if given.shape != mask.shape:
            raise ValueError(
                f"categorical_features is a mask of {len(given)}, for {count} features."
            )
        return np.array(given)
    is_named = all(isinstance(item, str) for item in given.tolist())
    if given.ndim != 1 or not (is_named or given.dtype.kind in "iu"):
        raise ValueError("categorical_features must hold column names, places or booleans.")
    names = list(getattr(e, "feature_names_in_", ())) if is_named else list(range(count))
    for item in given.tolist():
        if item not in names:
            raise ValueError(f"categorical_features has {item!r}, which is not a column of X.")
        mask[names.index(item)] = True
    return mask
