"""Array functions that run on the CPU or a GPU.

NumPy arrays in give a NumPy array out, placed by size. If any operand is an ``Array``, the
result is an ``Array`` on its device and nothing returns to the host.
"""

from scrygpu.ops._attention import attention
from scrygpu.ops._distances import squared_distances
from scrygpu.ops._elementwise import assign as _assign
from scrygpu.ops._functions import (
    abs,
    activation_backward,
    add,
    divide,
    equal,
    exp,
    gelu,
    greater,
    greater_equal,
    less,
    less_equal,
    log,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    pow,
    relu,
    sigmoid,
    silu,
    sqrt,
    subtract,
    tanh,
    where,
)
from scrygpu.ops._fuse import fuse
from scrygpu.ops._gram import gram
from scrygpu.ops._histogram import histogram
from scrygpu.ops._indexing import scatter_add, take
from scrygpu.ops._int8 import dequantize_int8, quantize_int8, quantized_matmul
from scrygpu.ops._layout import (
    broadcast_to,
    concat,
    merge_heads,
    permute_dims,
    repeat_kv,
    split_heads,
)
from scrygpu.ops._normalization import layer_norm, rms_norm, softmax
from scrygpu.ops._operators import FUNCTIONS as _FUNCTIONS
from scrygpu.ops._optimizers import adamw_step, sgd_step
from scrygpu.ops._products import grouped_matmul, linear, matmul
from scrygpu.ops._reductions import argmax, cumulative_sum, max, mean, min, sum
from scrygpu.ops._sampling import sample
from scrygpu.ops._sequences import rope, selective_scan
from scrygpu.ops._topk import topk
from scrygpu.ops._windows import avg_pool, conv, max_pool

__all__ = [
    "abs",
    "activation_backward",
    "adamw_step",
    "add",
    "argmax",
    "attention",
    "avg_pool",
    "broadcast_to",
    "concat",
    "conv",
    "cumulative_sum",
    "dequantize_int8",
    "divide",
    "equal",
    "exp",
    "fuse",
    "gelu",
    "gram",
    "greater",
    "greater_equal",
    "grouped_matmul",
    "histogram",
    "layer_norm",
    "less",
    "less_equal",
    "linear",
    "log",
    "matmul",
    "max",
    "max_pool",
    "maximum",
    "mean",
    "merge_heads",
    "min",
    "minimum",
    "multiply",
    "negative",
    "not_equal",
    "permute_dims",
    "pow",
    "quantize_int8",
    "quantized_matmul",
    "relu",
    "repeat_kv",
    "rms_norm",
    "rope",
    "sample",
    "scatter_add",
    "selective_scan",
    "sgd_step",
    "sigmoid",
    "silu",
    "softmax",
    "split_heads",
    "sqrt",
    "squared_distances",
    "subtract",
    "sum",
    "take",
    "tanh",
    "topk",
    "where",
]

_FUNCTIONS.update({name: globals()[name] for name in __all__}, assign=_assign)
