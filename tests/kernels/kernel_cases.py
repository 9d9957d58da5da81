"""One table of cases for every kernel. A case records its kernel and checks it against float64."""

from functools import partial

import distance_cases
import numpy as np
from kernel_harness import SENTINEL
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, huber, log_softmax, softmax, xlogy

from scrygpu._kernels.arrays.copy import copy, copy_chosen_rows, gather_rows
from scrygpu._kernels.mlp import losses, optimizers
from scrygpu._kernels.mlp.hidden import Finish, finish_forward
from scrygpu._kernels.mlp.minibatch import IDLE_STEP, SETTING, StepPlan
from scrygpu._kernels.products.matmul import Epilogue, matmul
from scrygpu._kernels.products.padding import row_pitch
from scrygpu._kernels.products.tiles import Gathered

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "logistic": expit,
    "tanh": np.tanh,
    "silu": lambda x: x * expit(x),
    "gelu": lambda x: x * expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)),
}
SLOPES = {"relu": lambda y: y > 0, "logistic": lambda y: y * (1 - y), "tanh": lambda y: 1 - y * y}
EPS = np.finfo(np.float32).eps
ROBUST_LOSSES = ("absolute_error", "huber", "quantile")
SHAPE = 0.75
"""Huber's delta, and the quantile."""


def assert_product(got, a, b, want=None):
    """Within a few roundings of the sum of the terms' sizes."""
    want = a @ b if want is None else want
    assert got.shape == want.shape
    assert (np.abs(got - want) <= 8 * EPS * (np.abs(a) @ np.abs(b) + 1)).all()


def product(bench, batch, m, k, n, flip_a=False, flip_b=False, shift=None):
    a, b = bench.normal(batch, m, k), bench.normal(batch, k, n)
    put = bench.put if shift is None else partial(bench.put_inside_nans, shift=shift)
    (out,) = bench.outputs((batch, m, n))
    left = put(a.mT.copy()).mT if flip_a else put(a)
    matmul(bench.program, left, put(b.mT.copy()).mT if flip_b else put(b), out)
    assert_product(*bench.run(out), a, b)


def product_of_padded_rows(bench, batch, m, k, n):
    """Whole vectors move, but what lies past a row's end is neither used nor changed."""
    a, b = bench.normal(batch, m, k), bench.normal(batch, k, n)
    (whole,) = bench.outputs((batch, m, row_pitch(n)))
    matmul(bench.program, bench.put_padded(a), bench.put_padded(b), whole[..., :n])
    (got,) = bench.run(whole)
    assert_product(got[..., :n], a, b)
    assert_array_equal(got[..., n:], SENTINEL)


def product_of_strided_views(bench):
    a, b = bench.normal(2, 9, 30), bench.normal(1, 10, 14)
    (out,) = bench.outputs((2, 9, 7))
    right = bench.put(np.repeat(b, 2, axis=0))[:, ::-1, ::2]
    matmul(bench.program, bench.put(a)[::-1, ::-1, ::3], right, out)
    assert_product(*bench.run(out), a[::-1, ::-1, ::3], b[:, ::-1, ::2])


def forward(bench, activation, k=19):
    table, weights, bias = bench.normal(50, k), bench.normal(2, k, 37) / 4, bench.normal(2, 37)
    rows = bench.rng.integers(50, size=(2, 70))
    (out,) = bench.outputs((2, 70, 37))
    x = Gathered(bench.put(table), bench.put(rows))
    matmul(bench.program, x, bench.put(weights), out, Epilogue(bench.put(bias), activation))
    want = ACTIVATIONS[activation](table[rows] @ weights + bias[:, None])
    assert_product(*bench.run(out), table[rows], weights, want)


def activation_extremes(bench, activation):
    x = np.float32([0, 1e-20, 1e-6, 1e-3, 0.29, 0.31, 1, 9, 45, 100, 1e4, 1e30])
    x = np.r_[x, -x, np.linspace(-3, 3, 15, dtype=np.float32), np.nan].astype(float)
    (out,) = bench.outputs((1, 1, len(x)))
    nothing = Gathered(bench.put(np.zeros((1, 1))), bench.put([[0]]))
    then = Epilogue(bench.put(x[None]), activation)
    matmul(bench.program, nothing, bench.put(np.zeros((1, 1, len(x)))), out, then)
    assert_allclose(bench.run(out)[0][0, 0], ACTIVATIONS[activation](x), rtol=4e-6, atol=1e-30)


def backward(bench, activation, k=5):
    delta, weights = bench.normal(2, 33, k), bench.normal(2, 41, k)
    y = ACTIVATIONS[activation](bench.normal(2, 33, 41)).astype(np.float32).astype(float)
    (out,) = bench.outputs(y.shape)
    bench.device.write(out, y)
    then = Epilogue(slope_of=activation)
    matmul(bench.program, bench.put(delta), bench.put(weights).mT, out, then)
    assert_product(*bench.run(out), delta, weights.mT, delta @ weights.mT * SLOPES[activation](y))


def weight_and_bias_gradients(bench, width, count, outputs, repeats=1):
    table, delta = bench.normal(90, width), bench.normal(2, count, outputs)
    rows = bench.rng.integers(90, size=(2, count))
    out, sums = bench.outputs((2, width, outputs), (2, outputs))
    x = Gathered(bench.put(table), bench.put(rows)).mT
    for again in range(repeats):
        then = Epilogue(column_sums=sums, accumulate=again > 0)
        matmul(bench.program, x, bench.put(delta), out, then)
    got, got_sums = bench.run(out, sums)
    assert_product(got, repeats * table[rows].mT, delta)
    assert_product(got_sums[:, None], np.full((2, 1, count), repeats), delta)


def strided_copy(bench, shape, axes):
    x = bench.normal(*shape)
    (out,) = bench.outputs(x.transpose(axes).shape)
    copy(bench.program, bench.put(x).transpose(axes)[::-1], out)
    assert_array_equal(*bench.run(out), x.transpose(axes)[::-1])


def gather(bench, shard_rows):
    table, rows = bench.normal(47, 7), bench.rng.integers(47, size=(2, 60))
    size = shard_rows if bench.device.is_gpu else 47
    shards = [bench.put(table[start : start + size]) for start in range(0, 47, size)]
    (out,) = bench.outputs((2, 60, 7))
    gather_rows(bench.program, shards, bench.put(rows), out)
    assert_array_equal(*bench.run(out), table[rows])


def chosen_rows(bench, chosen, width):
    source, before = bench.normal(2, len(chosen), width)
    (out,) = bench.outputs(source.shape)
    bench.device.write(out, before)
    copy_chosen_rows(bench.program, bench.put(source), bench.put([chosen]), out)
    assert_array_equal(*bench.run(out), np.where(np.c_[list(chosen)] >= 0, source, before))


def dropout_by_model(bench, rates):
    """Each model drops what it would alone, where its rate is the only one."""
    sums = np.abs(bench.normal(len(rates), 60, 50)) + 1
    settings = np.zeros((len(rates), len(SETTING)))
    settings[:, SETTING["key_low"]] = np.arange(len(rates))

    def dropped(models, rate):
        (out,) = bench.outputs(sums[models].shape)
        finish = Finish("identity", dropout=rate, settings=bench.put(settings[models]))
        finish_forward(bench.program, finish, bench.put(sums[models]), None, None, out)
        return out

    each = [dropped(slice(model, model + 1), rate) for model, rate in enumerate(rates)]
    together, *alone = bench.run(dropped(slice(None), rates), *each)
    assert_array_equal(together, np.concatenate(alone))
    for got, given, rate in zip(together, sums, rates, strict=True):
        assert abs((got == 0).mean() - rate) <= 4 * np.sqrt(rate * (1 - rate) / got.size)
        assert_allclose(got[got != 0], given[got != 0] / (1 - rate), rtol=1e-6)


def reference_loss(name, z, y):
    """Row losses and their gradients."""
    cap = -np.log(EPS)
    if name == "softmax":
        hot = np.arange(z.shape[-1]) == y[..., None]
        return np.minimum(-(log_softmax(z, -1) * hot).sum(-1), cap), softmax(z, -1) - hot
    if name == "logistic":
        return np.minimum(np.logaddexp(0, z) - y * z, cap).sum(-1), expit(z) - y
    if name == "squared":
        return 0.5 * ((z - y) ** 2).mean(-1), z - y
    if name == "absolute_error":
        return np.abs(z - y).sum(-1), np.sign(z - y)
    if name == "huber":
        return huber(SHAPE, z - y).sum(-1), np.clip(z - y, -SHAPE, SHAPE)
    if name == "quantile":
        slopes = (1 - SHAPE) * (z > y) - SHAPE * (z < y)
        return np.maximum(SHAPE * (y - z), (1 - SHAPE) * (z - y)).sum(-1), slopes
    return (xlogy(y, y) - y * z - y + np.exp(z)).sum(-1), np.exp(z) - y


def targets_for(bench, name, outputs):
    return {
        "softmax": bench.rng.integers(outputs, size=40),
        "logistic": (bench.normal(40, outputs) > 0).astype(float),
        "squared": bench.normal(40, outputs),
        "poisson": bench.rng.poisson(1.5, (40, outputs)).astype(float),
    }["squared" if name in ROBUST_LOSSES else name]


def loss(bench, name, count, outputs, weighted=True, spread=1):
    z, rows = spread * bench.normal(2, count, outputs), bench.rng.integers(40, size=(2, count))
    weights = np.abs(bench.normal(40)) if weighted else np.ones(40)
    targets = targets_for(bench, name, outputs)
    if name in ROBUST_LOSSES:
        z[0, 0] = targets[rows[0, 0]]  # on the kink
    settings = np.zeros((2, len(SETTING)))
    settings[:, SETTING["scale"]] = 0.5, 0.25
    # More slots than these rows need, as for an epoch's short last minibatch.
    slots = losses.loss_slots(bench.device, count + 300, outputs)
    (gradient,), (sums,) = bench.outputs(z.shape), bench.outputs((2, slots))
    spec = losses.Loss(
        name, bench.put(targets), bench.put(weights) if weighted else None, EPS, SHAPE
    )
    losses.loss_and_gradient(
        bench.program, spec, bench.put(z), bench.put(rows), bench.put(settings), gradient, sums
    )
    got_gradient, got_sums = bench.run(gradient, sums)
    row_losses, slopes = reference_loss(name, z, targets[rows])
    assert_allclose(got_sums.sum(1, dtype=float), (row_losses * weights[rows]).sum(1), rtol=1e-5)
    factors = weights[rows] * [[0.5], [0.25]]
    assert_allclose(got_gradient, slopes * factors[..., None], rtol=1e-5, atol=1e-6)


def step_plan(bench, shape, loss_slots, size, sources=None):
    slots = loss_slots, optimizers.square_slots(bench.device, size, 4)
    return StepPlan(bench.device, shape, slots, np.float32, sources)


def optimizer(bench, solver, size, penalised):
    w, g, first = bench.normal(3, 3, size)
    second = bench.normal(3, size) ** 2
    s = dict(zip(SETTING, bench.rng.uniform(0.1, 0.9, (len(SETTING), 3, 1)), strict=True))
    settings = np.hstack(list(s.values()))
    settings[1], g[1] = IDLE_STEP, 0  # its scale of zero has made the loss give no gradient
    buffers = [bench.put(x) for x in (w, first, second)[: 1 + optimizers.MOMENTS[solver]]]
    plan = step_plan(bench, (3, 1, 1), 1, size)
    plan.load(np.zeros((3, 1), int), settings[:, None])
    optimizers.optimizer_step(
        bench.program, solver, buffers[0], bench.put(g), buffers[1:], penalised, plan
    )
    got = bench.run(*buffers)
    got_squares = plan.sums(1, *bench.device.read(*plan.logs(1)))[..., 1]

    g = g + s["decay"] * w * (np.arange(size) < penalised)
    if solver.startswith("adam"):
        kept = 1 - (solver == "adamw") * s["shrink"] * (np.arange(size) < penalised)
        mean = s["momentum"] * first + g
        square = s["square_momentum"] * second + g**2
        want = [kept * w - s["rate"] * mean / (np.sqrt(square) + s["epsilon"]), mean, square]
    else:
        velocity = s["momentum"] * first - s["rate"] * g
        want = [w + s["carry"] * velocity - (solver == "nesterov") * s["rate"] * g, velocity]
    assert_allclose(got_squares.sum(1), (w[:, :penalised] ** 2).sum(1), rtol=1e-5)
    for new, expected, old in zip(got, want, (w, first, second), strict=False):
        assert_allclose(new[::2], expected[::2], rtol=1e-5, atol=2e-6)
        assert_array_equal(new[1], old[1].astype(np.float32), "an idle step changed something")


def minibatch_turns(bench, batch_size, slots, size, steps, shared_rows=False):
    """Each step halves the weights, so the log shows whose squares are whose."""
    sources = bench.rng.integers(50, size=1000) if shared_rows else np.arange(1000)
    given = (sources, bench.put(sources)) if shared_rows else None
    plan = step_plan(bench, (2, 4, batch_size), slots, size, given)
    order, losses = bench.rng.integers(1000, size=(2, 4, batch_size)), bench.normal(2, slots)
    settings, weights = np.zeros((2, 4, len(SETTING))), bench.normal(2, size)
    for name, value in {"decay": 1, "rate": 0.5, "carry": 1, "epsilon": 1}.items():
        settings[..., SETTING[name]] = value
    settings[..., SETTING["key_low"]] = np.arange(8).reshape(2, 4)
    parameters, gradients, velocity = (bench.device.zeros((2, size)) for _ in range(3))
    if not bench.device.is_gpu:
        bench.program.call(gradients.fill, 0)
    optimizers.optimizer_step(bench.program, "sgd", parameters, gradients, [velocity], size, plan)
    bench.device.write(plan.losses, losses)
    for _ in range(2):  # loading rewinds
        bench.device.write(parameters, weights)
        plan.load(order.reshape(2, -1), settings)
        assert_array_equal(bench.device.read(plan.rows)[0], sources[order[:, 0]])
        rows, samples, now = bench.run(plan.rows, plan.samples, plan.settings, repeats=steps)
        assert_array_equal(samples, order[:, min(steps, 3)])
        assert_array_equal(rows, sources[samples])
        assert_array_equal(now, settings[:, min(steps, 3)])
        sums = plan.sums(steps, *bench.device.read(*plan.logs(steps)))
        assert_allclose(sums[..., 0], np.c_[losses.sum(1)].repeat(steps, 1), atol=1e-4)
        assert_allclose(sums[..., 1], np.c_[(weights**2).sum(1)] / 4 ** np.arange(steps), 1e-5)


def case(function, *args, **kwargs):
    words = [function.__name__, *map(str, args), *(f"{k}={v}" for k, v in kwargs.items())]
    return "-".join(words), lambda bench: function(bench, *args, **kwargs)


CASES = dict(
    [
        # Small tiles, at and around their edges.
        *(case(product, 1, *s) for s in [(1, 1, 1), (64, 16, 16), (65, 17, 17), (3, 0, 5)]),
        *(case(product, 2, *s) for s in [(64, 32, 64), (63, 15, 65), (600, 5, 130)]),
        *(case(product, 2, 21, 18, 35, shift=shift) for shift in range(4)),
        case(product, 2, 67, 22, 35, flip_a=True, shift=1),
        case(product, 2, 67, 22, 35, flip_b=True, shift=3),
        case(product, 2, 67, 22, 9, flip_a=True, flip_b=True, shift=2),
        # Narrow and medium tiles.
        *(case(product, 70, *s) for s in [(64, 16, 16), (65, 17, 17), (64, 32, 64), (63, 15, 65)]),
        case(product, 70, 67, 22, 9, flip_a=True, flip_b=True, shift=2),
        case(product, 70, 68, 24, 36, flip_a=True, flip_b=True),
        *(
            case(product_of_padded_rows, *s)
            for s in [(1, 33, 35, 34), (70, 5, 18, 3), (70, 6, 9, 37)]
        ),
        # Large tiles.
        case(product_of_padded_rows, 32, 250, 19, 255),
        case(product, 32, 250, 19, 255, shift=1),
        case(product, 32, 250, 19, 255, flip_a=True, flip_b=True),
        # Split-K, and a sum that one loop could not finish on Mesa.
        case(product, 2, 5, 1101, 7),
        case(product, 2, 5, 1001, 7),
        case(product_of_padded_rows, 1, 66, 1030, 70),
        case(product, 1, 66, 1030, 70, flip_b=True),
        case(product, 1, 1, 1_200_000, 1),
        case(product_of_strided_views),
        *(case(forward, activation) for activation in ACTIVATIONS),
        case(forward, "tanh", k=1100),
        *(case(activation_extremes, activation) for activation in ACTIVATIONS),
        *(case(backward, activation) for activation in SLOPES),
        case(backward, "relu", k=1100),
        *(case(weight_and_bias_gradients, width, 30, 10) for width in (1, 63, 64, 66)),
        case(weight_and_bias_gradients, 13, 1100, 10, repeats=2),
        case(weight_and_bias_gradients, 64, 21, 50, repeats=3),
        case(strided_copy, (300, 5), (1, 0)),
        case(strided_copy, (2,) * 10, tuple(range(9, -1, -1))),
        *(case(gather, shard_rows) for shard_rows in (47, 20, 5)),
        *(case(loss, "softmax", *s) for s in [(1, 3), (300, 10), (5, 5000)]),
        case(loss, "softmax", 70, 10, weighted=False, spread=512),
        *(case(loss, name, 300, 1) for name in ("logistic", "squared", "poisson")),
        *(case(loss, name, 9, 70, weighted=False) for name in ("logistic", "squared", "poisson")),
        *(case(loss, name, *s) for name in ROBUST_LOSSES for s in [(300, 1), (9, 70)]),
        *(case(optimizer, solver, 40, 24) for solver in optimizers.MOMENTS),
        *(case(optimizer, solver, 70_000, 40_000) for solver in optimizers.MOMENTS),
        case(minibatch_turns, 1, 1, 4, 1),
        case(minibatch_turns, 700, 300, 300_000, 3),
        *(case(minibatch_turns, size, 2, 2000, 4, shared_rows=True) for size in (1, 700)),
        case(chosen_rows, (-1, 1, -1, 3), 301),
        case(chosen_rows, (-1, -1), 1),
        case(dropout_by_model, (0.5, 0.0, 0.1, 0.9)),
        *(case(*entry) for entry in distance_cases.ENTRIES),
    ]
)
