"""The records that the compiled grower works on. Importing this imports Numba.

All its parts take one :data:`STATE`, which holds the addresses of their arrays. So a call passes a
single pointer, and growth can pause between any two features.
"""

from typing import Any

import numpy as np

from scrygpu._algorithms.forest.problem import NODE
from scrygpu._runtime.intrinsics import from_address

State = Any

GINI, ENTROPY, SQUARED_ERROR, POISSON = range(4)
DONE, PAUSED, FULL = range(3)

NO_RANK = -(2**32)
HISTOGRAM_CELLS = 2**16
VECTOR_OUTPUTS = 4
"""From so many outputs, loops take a row at a time, and a regression's targets in vectors."""
RADIX_BITS = 11
DRAWS_AT_ONCE = 32

ARRAYS = (
    # The problem. `xlogx` holds x log x for the first whole numbers.
    *("packed", "starts", "widths", "distinct", "offsets", "close_pairs", "missing_rank"),
    *("targets", "xlogx"),
    # The tree. Each node owns a span of `rows`, and in `constant` each feature has the last span
    # in which it was constant. `spans` has a record for each node, or only for each depth if the
    # tree grows depth-first. `stack` holds a record's index, above twice its node's number, plus
    # one for the right child.
    *("sample_weight", "rows", "nodes", "values", "spans", "stack", "heap", "constant"),
    # The open node, in fixed point. For each output, a row adds its `amount` to one `slot` of the
    # sums. A slot is an output, or a class that the node holds.
    *("weight", "amount", "slot", "slot_of", "class_of", "total", "left", "terms"),
    # The feature in hand.
    *("drawn", "ranks", "keys", "spare", "buckets", "histogram"),
)
_INTEGERS = (
    *("features", "outputs", "classes", "criterion", "max_features", "random_splits"),
    *("max_depth", "min_samples_split", "min_samples_leaf", "best_first", "xlogx_size"),
    # The tree. `budget` is the work left before the next pause.
    *("whole_weights", "splits_left", "node_count", "capacity", "stack_size", "heap_size"),
    *("most_spans", "deepest", "budget"),
    # The open node. `position` is that of its next draw, or -1 if no node is open.
    *("span", "start", "count", "key", "position", "found_varying", "slots", "total_weight"),
    *("least_weight", "least_sum", "is_tabulated", "drawn_end", "prefetched"),
    # The feature in hand, with its least and greatest ranks in the node, and the rank of NaN.
    *("feature", "low", "high", "missing"),
    # The best split so far. Ranks up to `best_rank` go left, and `best_next` is the next one.
    # A random split that never found its rank has NO_RANK.
    *("best_feature", "best_rank", "best_next", "best_missing_left", "best_has_missing"),
)
_FLOATS = (
    *("tree_weight", "min_weight_leaf", "min_impurity_decrease"),
    # Scores of the open node: unsplit, split into pure children, and the one to beat. Those within
    # `margin` tie, and `gain_unit` turns them into the tree's decrease in impurity.
    *("unsplit", "perfect", "bar", "margin", "gain_unit", "best_threshold"),
    # The sum of the totals' squares or of their x log x, and how far a running one may drift.
    *("total_terms", "drift"),
)
STATE = np.dtype([(x, np.int64) for x in ARRAYS + _INTEGERS] + [(x, np.float64) for x in _FLOATS])

SPAN = np.dtype(
    [(x, np.int32) for x in ("start", "middle", "end", "depth")] + [("key", "i8"), ("gain", "f8")]
)
"""What the grower keeps of a node. The rows from ``middle`` are its right child's."""

NODE_BYTES, SPAN_BYTES = NODE.itemsize, SPAN.itemsize

state_at, node_at, span_at = map(from_address, (STATE, NODE, SPAN))
uint8s, uint16s, int32s, int64s = map(from_address, (np.uint8, np.uint16, np.int32, np.int64))
float32s, float64s = map(from_address, (np.float32, np.float64))
