"""The checks and the routes of the fits that rest on Gram matrices."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from scrygpu._algorithms.least_squares.conditioning import Conditioning
from scrygpu._algorithms.least_squares.deflation import Deflation
from scrygpu._algorithms.least_squares.design import READABLE_DTYPES, Design, Gram, OutOfRange
from scrygpu._compat.fitted_floats import result_dtype
from scrygpu._compat.private import common
from scrygpu._compat.steps import on_device
from scrygpu._dispatch.route import Refusal, Route
from scrygpu._kernels.least_squares.gram import gram_cost
from scrygpu._runtime.cost import CPU_RATES, Cost
from scrygpu._runtime.errors import PrecisionLost
from scrygpu._runtime.program import Device, HostArray

Result = TypeVar("Result")
GramOf: TypeAlias = Callable[[Design], Gram]

# Narrower than this, reading X again to refine costs more than a float32 product saves.
_SINGLE_PAYS_FROM = 96
# No GPU is chosen for a product of fewer flops, so the data need not be looked at.
_WORTH_A_SAMPLE = 1e10
_NEEDS_FLOAT64 = Refusal(
    "slower", "a sample shows that X is too ill-conditioned for float32; nothing to change"
)


def checked_regression(
    estimator: Any, X: Any, y: Any, sample_weight: Any, **checks: Any
) -> tuple[Any, HostArray, HostArray | None]:
    """Return X, which stays on its GPU if it is an ``Array``, y, and the weights in float64.

    ``checks`` go to ``validate_data``. NaN in X is left to :func:`gram_routes`, which saves a pass.
    """
    matrix = on_device(estimator, X, reset=True)
    given = np.broadcast_to(np.float32(0), matrix.shape) if matrix else X
    checks = {"dtype": READABLE_DTYPES, "y_numeric": True, "multi_output": True} | checks
    X, y = validate_data(estimator, given, y, ensure_all_finite=False, **checks)
    if X.dtype not in READABLE_DTYPES:
        X = check_array(X, dtype=np.float64)
    if sample_weight is not None:
        sample_weight = common.check_sample_weight(sample_weight, X, dtype=np.float64)
    return matrix or X, y, sample_weight


def single_pays(rows: int, width: int, columns: int) -> bool:
    """Whether a float32 product saves the CPU more than refining this many solutions costs."""
    # A matrix that is nearly square is ill-conditioned, and its product is not the main cost.
    return rows >= 4 * width and 8 * columns <= width


def gram_fit_cost(length: int, width: int, itemsize: int, host_columns: int) -> Cost:
    """Return a GPU's cost. The host multiplies X by ``host_columns`` vectors to refine."""
    size = length * width
    # The cast reads X once more than the CPU's own method does, and so does each refinement.
    host = CPU_RATES.seconds(Cost(8 * size * host_columns, 3 * itemsize * size))
    moved = Cost(transfer_bytes=4 * size, readbacks=1 + size / 2**24, host_seconds=host)
    return gram_cost(length, width) + moved


def gram_routes(
    estimator: Any,
    X: Any,
    solve: Callable[[GramOf], Result],
    cost: Cost,
    refusal: Refusal | None = None,
    *,
    single_on_cpu: bool = True,
    conditioning: Conditioning | None = None,
    may_deflate: bool = False,
) -> list[Route[Result]]:
    """Return a GPU route and a CPU route, which both call ``solve(gram_of)``.

    ``gram_of(design)`` forms the Gram matrix of X, or of some of its rows, on the route's device.
    ``solve`` raises PrecisionLost if that is too rough. Float64 may be, so list a last route.
    ``conditioning`` foretells that for float32, and is asked only where it may save time. Rows
    that are unweighted ``may_deflate``.
    """
    is_tall = X.shape[1] <= len(X)
    is_large = isinstance(X, np.ndarray) and X.size * X.shape[1] >= _WORTH_A_SAMPLE
    if conditioning and not refusal and is_tall and is_large and not conditioning.suits_float32:
        refusal = _NEEDS_FLOAT64

    def attempt(device: Device, single: bool, deflation: Deflation | None = None) -> Result:
        try:
            return solve(lambda design: design.gram(device, single=single, deflation=deflation))
        except OutOfRange:
            # Bad input gets its error first, with no talk of devices.
            if isinstance(X, np.ndarray):
                assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")
            raise

    def on_gpu(gpu: Device) -> Result:
        try:
            return attempt(gpu, single=True)
        except PrecisionLost as error:
            raise PrecisionLost(f"in float32, {error}", by_design=error.by_design) from None

    def on_cpu(cpu: Device) -> Result:
        pays = single_on_cpu and is_tall and X.shape[1] >= _SINGLE_PAYS_FROM
        if pays and X.dtype == np.float32:
            with contextlib.suppress(PrecisionLost):
                if not conditioning or conditioning.suits_float32:
                    return attempt(cpu, single=True)
                if may_deflate and (deflation := conditioning.deflation()):
                    return attempt(cpu, single=True, deflation=deflation)
        return attempt(cpu, single=False)

    return [
        Route("gpu", cost, on_gpu, refusal=refusal),
        Route("cpu", cost.on_cpu(result_dtype(X).itemsize), on_cpu),
    ]
