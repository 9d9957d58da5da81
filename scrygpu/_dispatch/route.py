"""The ways to serve a call, which :func:`~scrygpu._dispatch.execute.execute` chooses among."""

from collections.abc import Callable
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from scrygpu._kernels.families import Needs, needs_of
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.gpu import GpuDevice
from scrygpu._runtime.program import Device

Result = TypeVar("Result")

SPARSE = "sparse input is CPU-only; pass a dense array to use the GPU"


class Op(NamedTuple):
    """One call of an estimator's method or of an array function."""

    name: str
    """As profiles show it, such as "MLPClassifier.fit"."""
    threshold: str = ""
    """Its key in the ``thresholds`` setting."""
    fitted: bool = False
    """Whether a fitted model is answering, which it must also do where there is no GPU."""
    random_state: Any = None
    """A generator that the routes draw from. It is rewound before the next route is tried."""
    home: Device | None = None
    """The GPU on which the input lies already."""
    pinned: str = ""
    """Why the result stays on ``home``, as an Array's does, which may then be the CPU. Only a
    rejected or barred shader moves such work."""
    spent_seconds: float = 0.0
    """What the call takes on any route. The reason's times include it, and the choice does not."""

    @property
    def needs(self) -> Needs:
        needs = needs_of(self.name, self.threshold, fitted=self.fitted)
        # An estimator centres and scales an Array where it lies.
        return {"elementwise": 0, "reduce": 0, **needs} if self.home and not self.pinned else needs


class Refusal(NamedTuple):
    """Why a GPU route is not taken, where the parameters and shapes show it."""

    code: Literal["unsupported", "float64", "slower"]
    """ "unsupported" warns if a GPU was asked for. "float64" is the CPU's work by design, and
    never warns. "slower" holds only under "auto"."""
    reason: str


class Route(NamedTuple, Generic[Result]):
    """One way to serve a call. ``run`` returns its result, and changes nothing else."""

    backend: Literal["gpu", "cpu", "sklearn"]
    cost: Cost
    run: Callable[[Any], Result]
    """Takes the device. It may raise Unsupported, PrecisionLost or DeviceFaultError."""
    method: str = ""
    """What a route on the CPU uses, if that is worth adding to the reason."""
    refusal: Refusal | None = None
    obstacle: Callable[[GpuDevice], str | None] | None = None
    """Says why the chosen GPU cannot serve. It is asked last, so it may scan the data."""


def refusal(
    unsupported: str | None = None, *, float64: str | None = None, slower: str | None = None
) -> Refusal | None:
    """Return the first of these reasons that there is."""
    if unsupported:
        return Refusal("unsupported", unsupported)
    if float64:
        return Refusal("float64", float64)
    return Refusal("slower", slower) if slower else None


def stays_as_it_is(dtype: object) -> str:
    """Give the reason why "auto" keeps an array function's work in this dtype on the CPU."""
    return f"the input is {dtype}; pass float32 to use the GPU"


def no_gpu(unsupported: str | None = None, *, float64: str | None = None) -> Route[Any]:
    """Stand in for the GPU route of a call that has none."""
    return Route("gpu", Cost(), _never, refusal=refusal(unsupported, float64=float64))


def by_sklearn(
    call: Callable[[], Result], cost: Cost | None = None, method: str = "scikit-learn"
) -> Route[Result]:
    """Return the route on which scikit-learn's own code serves."""
    return Route("sklearn", cost or Cost(), lambda _: call(), method)


def gpu_or_cpu(
    cost: Cost, run: Callable[[Any], Result], itemsize: int = 4, **for_gpu: Any
) -> list[Route[Result]]:
    """Return the routes of a method that runs on either, with ``itemsize`` on the CPU."""
    return [Route("gpu", cost, run, **for_gpu), Route("cpu", cost.on_cpu(itemsize), run)]


def _never(_: Device) -> Any:
    raise AssertionError("A refused route does not run.")
