"""Cases of the general array ops."""

import operator

import numpy as np
from op_harness import Case, integers, normal

from scrygpu import ops

SPECIAL = np.float32([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-20, 88.5, -88.5, 1e30, -1e30])
SPECIAL = np.append(SPECIAL, np.float32([np.inf, -np.inf, np.nan]))
EMPTY, SCALAR = normal(3, 0, 2), np.array(np.float32(1.5))


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


UNARY = {
    "negative": operator.neg,
    "abs": np.fabs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "relu": lambda x: np.where(x < 0, 0, x),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "silu": lambda x: x * sigmoid(x),
    "gelu": gelu,
}
BINARY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "pow": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
REDUCTIONS = {name: getattr(np, name) for name in ("sum", "mean", "max", "min", "argmax")}


def small(*shape, seed=0):
    return (integers(256, *shape, seed=seed) - 128).astype(np.int8)


def with_specials(*shape):
    """Rows with NaN twice, with both infinities, with one of them, and with nothing else."""
    x = normal(5, *shape)
    x[0, [3, -2]], x[1, 2], x[1, -1], x[2, 4], x[3] = np.nan, np.inf, -np.inf, np.inf, -np.inf
    return x


def elementwise_cases():
    for op, reference in UNARY.items():
        x = 3 * normal(37, 31)
        yield Case(op, "plain", (abs(x) if op in ("log", "sqrt") else x,), reference)
        yield Case(op, "special", (SPECIAL,), reference)
        yield Case(op, "empty", (EMPTY,), reference)
    for op, reference in BINARY.items():
        yield Case(op, "broadcast", (normal(7, 1, 33), normal(5, 1)), reference)
        yield Case(op, "special", (SPECIAL[:, None], SPECIAL), reference, rtol=2e-5)
        yield Case(op, "empty", (EMPTY, normal(2)), reference)
    yield Case("exp", "0-d", (SCALAR,), np.exp)
    yield Case("log", "near one", (1 + normal(99) / 1000,), np.log, atol=0)
    yield Case("tanh", "near zero", (normal(99) / 1000,), np.tanh, atol=0)
    yield Case("subtract", "from a number", (2, normal(9)), operator.sub)
    yield Case("add", "ten axes", (normal(*[2, 1] * 5), normal(*[1, 2] * 5)), operator.add)
    yield Case("multiply", "int8 wraps", (small(7, 5), small(5)), operator.mul)
    yield Case("pow", "integers", (integers(9, 30) - 4, integers(9, 30, seed=1)), np.power)
    yield Case("where", "broadcast", (normal(6, 1) > 0, normal(6, 9), SCALAR), np.where)
    yield Case("where", "special", (SPECIAL[:, None], SPECIAL, SPECIAL[::-1]), np.where)


def backward_reference(grad, x, activation):
    function, step = UNARY.get(activation, operator.pos), 1e-6
    return grad * (function(x + step) - function(x - step)) / (2 * step)


def fused_case(label, function, args, reference):
    return Case("fuse", label, args, reference, call=ops.fuse(function))


def formula_cases():
    for activation in ("identity", "relu", "sigmoid", "tanh", "silu", "gelu"):
        args = normal(40), 4 * normal(9, 40), activation
        yield Case("activation_backward", activation, args, backward_reference, atol=3e-6)
    yield fused_case(
        "gate",
        lambda x, y, slope: ops.where(x > 0, ops.silu(x) * y, slope * x) - 1,
        (normal(30, 41), normal(41), 0.25),
        lambda x, y, slope: np.where(x > 0, x * sigmoid(x) * y, slope * x) - 1,
    )
    yield fused_case(
        "several results",
        lambda x, y: (x + y, y, x < y),
        (normal(4, 5), normal(5)),
        lambda x, y: (x + y, y + 0 * x, x < y),
    )
    yield fused_case(
        "blocks",
        lambda x, y: x * y + 2.0,
        (normal(700, 200), normal(200)),
        lambda x, y: x * y + 2,
    )


def running_sums(x, axis=0, exclusive=False):
    sums = np.cumulative_sum(x, axis=axis, include_initial=exclusive)
    return sums.take(range(x.shape[axis]), axis)


def best(x, k, largest=True):
    def best_of_row(row):
        keys = [(value != value, 0 if value != value else value) for value in row.tolist()]
        return sorted(range(len(row)), key=keys.__getitem__, reverse=largest)[:k]

    rows = [best_of_row(x[index]) for index in np.ndindex(x.shape[:-1])]
    places = np.array(rows, np.intp).reshape(*x.shape[:-1], k)
    return np.take_along_axis(x, places, -1), places


def reduction_cases():
    for op, reference in REDUCTIONS.items():
        for label, x, kwargs in [
            ("one long row", normal(40_000) + 1, {}),
            ("short rows", normal(300, 7), {"axis": -1}),
            ("middle axis", normal(2, 600, 35) + 1, {"axis": 1, "keepdims": True}),
            ("special", with_specials(40), {"axis": 1}),
            ("no rows", EMPTY, {"axis": 0}),
            ("0-d", SCALAR, {}),
            ("int8 ties", small(3, 999), {"axis": 1}),
            ("bool", normal(9, 4) > 1, {"axis": 1}),
        ]:
            yield Case(op, label, (x,), reference, kwargs)
        if op != "argmax":
            yield Case(op, "two axes", (normal(4, 5, 6),), reference, {"axis": (-1, 0)})
    yield Case("sum", "of nothing", (EMPTY,), np.sum, {"axis": 1})
    for label, x, kwargs in [
        ("one long row", abs(normal(20_000)), {}),
        ("exclusive", abs(normal(3, 5000)), {"axis": -1, "exclusive": True}),
        ("columns", abs(normal(2, 300, 33)), {"axis": 1}),
        ("special", with_specials(12), {"axis": 1, "exclusive": True}),
        ("int8", small(700, 3), {"axis": 0}),
        ("empty", EMPTY, {"axis": 1, "exclusive": True}),
    ]:
        yield Case("cumulative_sum", label, (x,), running_sums, kwargs)
    for label, *args in [
        ("long rows", normal(2, 5000), 7),
        ("short rows", normal(4, 30, 11), 3, False),
        ("whole sort with ties", integers(50, 2, 2500), 2500),
        ("special largest", with_specials(300), 4),
        ("special smallest", with_specials(300), 4, False),
        ("zeros tie", SPECIAL, len(SPECIAL)),
        ("int8", small(3, 500), 9, False),
        ("none", normal(3, 4), 0),
    ]:
        yield Case("topk", label, tuple(args), best)


def heads_split(x, n_heads):
    return np.stack(np.split(x, n_heads, -1), -3)


def heads_merged(x):
    return np.concatenate(np.unstack(x, axis=-3), -1)


def heads_repeated(x, repeats):
    return np.repeat(x, repeats, -3)


def scattered(updates, indices, size):
    dtype = np.float64 if updates.dtype.kind == "f" else np.int64
    sums = np.zeros((size, *updates.shape[indices.ndim :]), dtype)
    for place in np.ndindex(indices.shape):
        sums[indices[place]] += updates[place]
    return sums


def layout_cases():
    yield Case("permute_dims", "plain", (normal(5, 6, 7), (-1, 0, 1)), np.transpose)
    yield Case("permute_dims", "ten axes", (normal(*[2] * 10), range(9, -1, -1)), np.transpose)
    yield Case("permute_dims", "int8", (small(5, 7), (1, 0)), np.transpose)
    yield Case("broadcast_to", "plain", (SPECIAL[:, None], (2, len(SPECIAL), 4)), np.broadcast_to)
    yield Case("broadcast_to", "0-d", (SCALAR, 3), np.broadcast_to)
    yield Case("broadcast_to", "to nothing", (normal(1), (2, 0)), np.broadcast_to)
    yield Case("split_heads", "plain", (normal(2, 5, 12), 3), heads_split)
    yield Case("split_heads", "empty", (normal(0, 4), 2), heads_split)
    yield Case("merge_heads", "plain", (normal(2, 3, 5, 4),), heads_merged)
    yield Case("merge_heads", "empty", (EMPTY,), heads_merged)
    yield Case("repeat_kv", "plain", (normal(2, 3, 5, 4), 3), heads_repeated)
    yield Case("repeat_kv", "once", (normal(1, 5, 4), 1), heads_repeated)
    for label, *args in [
        ("last axis", [normal(4, 3), normal(4, 0), normal(4, 70)], -1),
        ("flattened", [normal(2, 3), SCALAR, SPECIAL], None),
        ("int8", [small(3, 5), small(2, 5)], 0),
        ("mixed dtypes", [small(3), normal(2), normal(4) > 0], 0),
    ]:
        yield Case("concat", label, tuple(args), np.concatenate)
    for label, *args in [
        ("rows", normal(50, 9), integers(100, 4, 11) - 50, 0),
        ("middle axis", normal(3, 8, 5), small(20) // 16, -2),
        ("flattened", with_specials(6), integers(30, 60)),
        ("int8", small(9, 7), integers(7, 5), 1),
        ("one index", normal(4, 3) > 0, np.array(-1), 0),
        ("no index", normal(4, 3), integers(4, 0), 0),
    ]:
        yield Case("take", label, tuple(args), np.take)
    for label, *args in [
        ("crowded", normal(3000, 3), integers(14, 3000) - 7, 7),
        ("sparse", normal(4, 5, 2), integers(300, 4, 5), 300),
        ("special", with_specials(6).T, np.array([0, 1, 1, 2, 3, 1]), 5),
        ("int8", small(900), integers(3, 900), 4),
        ("no update", normal(0, 2), integers(3, 0), 3),
    ]:
        yield Case("scatter_add", label, tuple(args), scattered)
    scales = np.float32([1e-30, 1, 1e30])
    args = abs(normal(50, 3)) * scales, integers(2, 50), 2
    yield Case("scatter_add", "own scales", args, scattered, atol=0)


def sgd(param, grad, velocity, lr, momentum=0.0, nesterov=False):
    if velocity is None:
        return (param - lr * grad,)
    velocity = momentum * velocity + grad
    return param - lr * (grad + momentum * velocity if nesterov else velocity), velocity


def adamw(param, grad, m, v, step, lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0):
    m, v = m + (grad - m) * (1 - betas[0]), v + (grad**2 - v) * (1 - betas[1])
    unbiased_m, unbiased_v = m / (1 - betas[0] ** step), v / (1 - betas[1] ** step)
    return param * (1 - lr * weight_decay) - lr * unbiased_m / (np.sqrt(unbiased_v) + eps), m, v


def optimizer_case(op, label, arrays, reference, **settings):
    def changed_arrays(param, grad, *state, **kwargs):
        assert getattr(ops, op)(param, grad, *state, **kwargs) is None
        return tuple(x for x in (param, *state) if x is not None)

    return Case(op, label, arrays, reference, settings, call=changed_arrays)


def optimizer_cases():
    p, g, m, v = (normal(33, 40, seed=seed) for seed in range(4))
    yield optimizer_case("sgd_step", "plain", (p, g, None), sgd, lr=0.1)
    yield optimizer_case("sgd_step", "momentum", (p, g, m), sgd, lr=0.1, momentum=0.9)
    yield optimizer_case("sgd_step", "nesterov", (p, g, m), sgd, lr=1, momentum=0.5, nesterov=True)
    yield optimizer_case("adamw_step", "first", (p, g, 0 * m, 0 * v), adamw, step=1, lr=0.01)
    later = {"step": 30, "lr": 0.1, "betas": (0.8, 0.9), "eps": 0.01, "weight_decay": 0.3}
    yield optimizer_case("adamw_step", "later", (p, g, m, v * v), adamw, **later)
    ones = np.ones_like(SPECIAL)
    yield optimizer_case("adamw_step", "special", (SPECIAL, ones, ones, ones), adamw, **later)


CASES = [
    *elementwise_cases(),
    *formula_cases(),
    *reduction_cases(),
    *layout_cases(),
    *optimizer_cases(),
]
