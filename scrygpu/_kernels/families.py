"""Sorts the kernels into families, and says which families each job needs.

A driver's fault bars a family, and with it only the jobs that need that family.
"""

import functools
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

EVERY_KERNEL = "every"
"""The family whose failure bars a whole adapter."""

FAMILIES = {
    EVERY_KERNEL: ("mark_finished",),
    "elementwise": ("elementwise",),
    "reduce": ("reduce", "scan"),
    "indexing": ("take", "scatter_add"),
    "normalize": ("normalize",),
    "topk": ("topk",),
    "sample": ("sample",),
    "rope": ("rope",),
    "selective_scan": ("selective_scan",),
    "matmul": ("matmul*",),
    "sparse": ("sparse_*",),
    "grouped_matmul": ("grouped_matmul",),
    "conv": ("conv", "pool"),
    "attention": ("attention*",),
    "gram": ("gram*",),
    "distances": ("power_sums",),
    "neighbors": ("place_points", "set_entries", "propose*", "prune"),
    "silhouette": ("silhouette_*",),
    "impute": ("masked_distances", "list_donors"),
    "density": ("lightest_edges",),
    "kmeans": ("assign*", "*_seed*", "*_trial*", "sum_offsets", "sum_shares"),
    "mixture": ("mixture_*",),
    "mlp": ("loss", "optimizer_step", "hidden_*", "output_*", "*_rows"),
    "embedding": ("embed*",),
    "glm": ("linear_*",),
    "histogram": ("histogram*",),
    "walking": ("walk_trees",),
    "boosting": ("tree_*", "boosting_loss"),
    "forest": ("forest_*",),
    "tsne": ("tsne_*",),
    "kernels": ("kernel_matrix",),
    "svm": ("svm_*",),
}
"""Patterns for the names in shaders/. A family comes after those that its jobs also use."""

Needs = Mapping[str, int]
"""For each family, the variants that a job usually compiles. 0 if only some inputs reach it.

Plain copies do not count as "elementwise", whose faults lie in its functions.
"""

# By the job's key in the ``thresholds`` setting.
_JOBS: dict[str, Needs] = {
    "boosting": {"boosting": 6, "histogram": 1},
    "distances": {"distances": 1},
    "forest": {"forest": 11},
    "gram": {"gram": 1, "elementwise": 0},
    "impute": {"impute": 2},
    "hdbscan": {"neighbors": 3, "density": 2},
    "kernel_ridge": {"matmul": 2},
    "kernels": {"kernels": 1},
    "kmeans": {"kmeans": 6, "sparse": 0, "neighbors": 0, "distances": 0},
    "linear": {"glm": 1, "elementwise": 1, "reduce": 1, "matmul": 0, "sparse": 0},
    "logistic": {"glm": 3, "mlp": 1, "elementwise": 1, "reduce": 1, "matmul": 0, "sparse": 0},
    "mixture": {"mixture": 3, "gram": 2, "kmeans": 6, "neighbors": 0, "distances": 0},
    "mlp": {"matmul": 5, "mlp": 2},
    "neighbors": {"neighbors": 3, "distances": 0, "sparse": 0},
    "silhouette": {"silhouette": 2},
    "sparse": {"sparse": 4, "reduce": 2, "elementwise": 0},
    "svd": {"matmul": 3, "reduce": 0, "elementwise": 0},
    "svm": {"svm": 5},
    "tabular": {"matmul": 5, "mlp": 3, "embedding": 3},
    "tsne": {"tsne": 3, "neighbors": 3, "distances": 0, "sparse": 0, "reduce": 0, "gram": 0},
}
_PREDICTIONS: dict[str, Needs] = {
    "sparse": {"sparse": 1},
    "boosting": {"walking": 1},
    "forest": {"walking": 1},
    "kmeans": {**_JOBS["kmeans"], "kmeans": 1},
    "mixture": {"mixture": 2},
    "mlp": {"matmul": 2, "mlp": 0},
    "kernel_ridge": {"kernels": 2},
    "svm": {"kernels": 2},
    "tabular": {"matmul": 2, "embedding": 1},
}
# Any op that is not named below is a formula of elementwise steps.
_COPIES = "assign broadcast_to concat merge_heads permute_dims repeat_kv split_heads"
_OPS_BY_FAMILY = {
    "reduce": ("sum", "mean", "max", "min", "magnitude", "argmax", "cumulative_sum"),
    "indexing": ("take", "scatter_add"),
    "normalize": ("softmax", "layer_norm", "rms_norm"),
    "matmul": ("matmul", "linear", "quantized_matmul"),
    "conv": ("conv",),
    "distances": ("squared_distances",),
    **{op: (op,) for op in ("attention", "rope", "selective_scan", "topk")},
}
_OPS: dict[str, Needs] = {
    **{op: {family: 1} for family, ops in _OPS_BY_FAMILY.items() for op in ops},
    **{op: {} for op in _COPIES.split()},
    **{op: {"conv": 1, "reduce": 0} for op in ("max_pool", "avg_pool")},
    "gram": {"gram": 1, "reduce": 0},
    "grouped_matmul": {"grouped_matmul": 1, "topk": 1},
    "histogram": {"histogram": 1, "reduce": 0, "elementwise": 0},
    "sample": {"sample": 1, "topk": 0, "normalize": 0, "reduce": 0},
}


@functools.cache
def family_of(kernel: str) -> str:
    """Name a kernel's family. One that no pattern matches is a family of its own."""
    found = (name for name, own in FAMILIES.items() if any(fnmatchcase(kernel, p) for p in own))
    return next(found, kernel)


def most_specific_family(kernels: Iterable[str]) -> str:
    """The family to blame when these kernels together give a wrong result."""
    used = set(map(family_of, kernels))
    return next((name for name in reversed(FAMILIES) if name in used), EVERY_KERNEL)


def needs_of(op: str, threshold_key: str = "ops", *, fitted: bool = False) -> Needs:
    """The families that a job runs. ``fitted`` marks a prediction."""
    if op in _OPS or threshold_key == "ops":
        return _OPS.get(op, {"elementwise": 1})
    if fitted and "(batch of" in op:  # a search scores its networks on the device
        return {**_PREDICTIONS[threshold_key], "reduce": 2}
    return (_JOBS | _PREDICTIONS if fitted else _JOBS).get(threshold_key, {})
