"""Compiled: grows one tree, depth-first or best-first, in steps of bounded work."""

from pathlib import Path

import numpy as np

from scrygpu._algorithms.forest.cpu_nodes import (
    describe_classes,
    describe_many_targets,
    describe_targets,
    gather_weights,
    prepare_search,
)
from scrygpu._algorithms.forest.cpu_splitter import draw, partition, search
from scrygpu._algorithms.forest.cpu_state import (
    DONE,
    FULL,
    NODE_BYTES,
    PAUSED,
    SPAN_BYTES,
    SQUARED_ERROR,
    VECTOR_OUTPUTS,
    State,
    float64s,
    int64s,
    node_at,
    span_at,
    state_at,
)
from scrygpu._algorithms.forest.draws import MASK
from scrygpu._algorithms.forest.problem import EPSILON, LEAF, UNDEFINED
from scrygpu._runtime.intrinsics import at, subroutine
from scrygpu._runtime.jit import compiled

_PARTS = ("cpu_nodes", "cpu_scans", "cpu_sorting", "cpu_splitter", "cpu_state")
_CONSTANTS = ("draws", "problem", "ranks")


@subroutine()
def _precedes(s: State, a: int, b: int) -> bool:
    """Whether best-first growth splits node ``a`` before node ``b``."""
    x, y = span_at(s.spans + a * SPAN_BYTES).gain, span_at(s.spans + b * SPAN_BYTES).gain
    return bool(x > y or (x == y and a < b))


@subroutine()
def _push_heap(s: State, number: int) -> None:
    heap, place = int64s(s.heap), s.heap_size
    s.heap_size += 1
    while place and _precedes(s, number, heap[(place - 1) >> 1]):
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = number


@subroutine()
def _pop_heap(s: State) -> int:
    s.heap_size -= 1
    heap, place = int64s(s.heap), np.int64(0)
    first, last = heap[0], heap[s.heap_size]
    while 2 * place + 1 < s.heap_size:
        child = 2 * place + 1
        if child + 1 < s.heap_size and _precedes(s, heap[child + 1], heap[child]):
            child += 1
        if _precedes(s, last, heap[child]):
            break
        heap[place], place = heap[child], child
    heap[place] = last
    return int(first)


@subroutine()
def _push_children(s: State, number: int, span: int) -> None:
    top, left = at(int64s(s.stack), s.stack_size), span << 33 | 2 * number
    top[0], top[1] = left + 1, left
    s.stack_size += 2
    s.splits_left -= 1


@subroutine()
def _add_node(s: State) -> None:
    """Add the next node as a leaf, and open it for a search unless a limit forbids its split."""
    number = s.node_count
    s.node_count += 1
    s.span, node, span = 0, node_at(s.nodes + number * NODE_BYTES), span_at(s.spans)
    if number:
        s.stack_size -= 1
        top = int64s(s.stack)[s.stack_size]
        above, is_right = top >> 33, top & 1
        parent = node_at(s.nodes + (top >> 1 & MASK) * NODE_BYTES)
        s.span = number if s.best_first else above + 1
        whole, span = span_at(s.spans + above * SPAN_BYTES), span_at(s.spans + s.span * SPAN_BYTES)
        if is_right:
            parent.right_child, span.start, span.end = number, whole.middle, whole.end
        else:
            parent.left_child, span.start, span.end = number, whole.start, whole.middle
        span.depth, span.key = whole.depth + 1, draw(whole.key, is_right)
    s.start, s.count, s.key = span.start, span.end - span.start, span.key
    s.deepest = max(s.deepest, span.depth)
    s.budget -= (s.count + s.classes) * s.outputs

    weight = gather_weights(s)
    value = at(float64s(s.values), number * s.outputs * s.classes)
    if s.criterion < SQUARED_ERROR:
        impurity = describe_classes(s, weight, value)
    elif s.criterion == SQUARED_ERROR and s.outputs >= VECTOR_OUTPUTS:
        impurity = describe_many_targets(s, weight, value)
    else:
        impurity = describe_targets(s, weight, value)
    node.left_child = node.right_child = LEAF
    node.feature, node.threshold, node.missing_go_to_left = UNDEFINED, UNDEFINED, 0
    node.impurity, node.n_node_samples, node.weighted_n_node_samples = impurity, s.count, weight
    if (
        span.depth < s.max_depth
        and s.splits_left > 0
        and s.count >= max(s.min_samples_split, 2 * s.min_samples_leaf)
        and weight >= 2 * s.min_weight_leaf
        and EPSILON < impurity < np.inf
    ):
        prepare_search(s, weight, impurity)


@compiled("i8(i8)", [Path(__file__).with_name(f"{name}.py") for name in _PARTS + _CONSTANTS])
def advance(address: int) -> int:
    """Grow the tree of the state at this address until it is DONE, PAUSED or its arrays FULL."""
    s = state_at(address)
    while s.budget >= 0:
        if s.position < 0:
            if s.node_count and not s.stack_size:
                if not s.heap_size or not s.splits_left:
                    return DONE
                number = _pop_heap(s)
                _push_children(s, number, number)
            spans_used = s.node_count if s.best_first else s.deepest + 1
            if s.node_count == s.capacity or spans_used == s.most_spans:
                return FULL
            _add_node(s)
        elif search(s):
            s.position, number = -1, s.node_count - 1
            gain = max(s.bar - s.margin - s.unsplit, 0.0) * s.gain_unit
            if s.best_feature >= 0 and gain + EPSILON >= s.min_impurity_decrease:
                span = span_at(s.spans + s.span * SPAN_BYTES)
                span.middle = s.start + partition(s, node_at(s.nodes + number * NODE_BYTES))
                span.gain = gain
                if s.best_first:
                    _push_heap(s, number)
                else:
                    _push_children(s, number, s.span)
    return PAUSED
