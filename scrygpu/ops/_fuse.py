"""Records a function of elementwise ops as one formula."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from scrygpu._kernels.arrays.formula import NUMPY_STEPS, Formula
from scrygpu.ops._array import Array
from scrygpu.ops._elementwise import apply, is_numpy_work
from scrygpu.ops._operators import Operators

_serials = itertools.count()
# Beyond this many elements, keeping every step's result would outgrow the cache.
_SMALL = 2**12


class Traced(Operators):
    """Stands for an argument, which has no ``step``, or for a step's result."""

    __slots__ = ("arguments", "name", "serial", "step")

    def __init__(self, step: str | None, arguments: Sequence[Any], name: str = "") -> None:
        self.step, self.arguments, self.name, self.serial = step, arguments, name, next(_serials)

    def _operate(self, name: str, operands: tuple[Any, ...], in_place: bool) -> "Traced":
        return Traced(name, operands)

    def __bool__(self) -> NoReturn:
        raise TypeError("fuse: a fused function cannot branch on an array; use ops.where.")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "fuse: a fused function may use only operators, and the elementwise ops and "
            "activations of scrygpu.ops."
        )


def fuse(fn: Callable[..., Any], *, device: str = "auto") -> Callable[..., Any]:
    """Turn a function of elementwise ops and activations into one dispatch.

    ``fn`` is called each time with stand-ins for its array arguments. Its numbers may change from
    call to call without a new shader. It may return a tuple, whose arrays all get the broadcast
    shape of the inputs that it uses. The fused function also takes ``out=`` and ``device=``.

    Examples
    --------
    >>> import numpy as np
    >>> from scrygpu import ops
    >>> leaky = ops.fuse(lambda x, slope: ops.where(x > 0, x, slope * x))
    >>> leaky(np.array([-2.0, 3.0]), 0.5)
    array([-1.,  3.])
    """
    if not callable(fn):
        raise TypeError(f"fuse: fn must be a function, not {type(fn).__name__}.")

    @functools.wraps(fn)
    def fused(*args: Any, out: Any = None, device: str = device, **kwargs: Any) -> Any:
        if any(isinstance(x, Traced) for x in (*args, *kwargs.values())):
            if out is not None:
                raise TypeError("fuse: inside a fused function, out= is not possible.")
            return fn(*args, **kwargs)
        returned = fn(
            *(stand_in(f"argument {i + 1}", x) for i, x in enumerate(args)),
            **{name: stand_in(name, x) for name, x in kwargs.items()},
        )
        several = isinstance(returned, tuple)
        if returned is None or isinstance(returned, list) or (several and not returned):
            raise TypeError("fuse: fn must return an array, or a tuple of arrays.")
        outs = {} if out is None else {"out": out}
        if several and out is not None:
            if not isinstance(out, tuple) or len(out) != len(returned):
                raise ValueError(f"fuse: out must be a tuple of {len(returned)} arrays.")
            outs = {f"out[{i}]": own for i, own in enumerate(out)}
        results = compute("fuse", returned if several else [returned], outs, device)
        return tuple(results) if several else results[0]

    return fused


def stand_in(name: str, x: Any) -> Any:
    is_array = isinstance(x, (np.ndarray, Array, list)) or (type(x) is not float and np.ndim(x) > 0)
    return Traced(None, [x], name) if is_array else x


def compute(op: str, results: Sequence[Any], outs: dict[str, Any], device: str) -> list[Any]:
    """Apply the formula that leads to these stand-ins."""
    # Every result must be a step of its own, so that none shares memory with another or an input.
    ends: dict[int, Traced] = {}
    for x in results:
        end = x if _is_step(x) and x.serial not in ends else Traced("copy", [x])
        ends[end.serial] = end
    nodes = _steps_before(ends.values())
    if found := _computed_if_small(nodes, ends, list(outs.values()), device):
        return found

    inputs: dict[str, Any] = {}
    numbers: dict[Hashable, int] = {}
    for node in nodes:
        for x, key in zip(node.arguments, _argument_keys(node), strict=True):
            if not _is_step(x) and key not in numbers:
                numbers[key] = len(inputs)
                name, value = (x.name, x.arguments[0]) if isinstance(x, Traced) else ("", x)
                taken = not name or name in inputs
                inputs[f"{name or 'constant'} #{len(inputs) + 1}" if taken else name] = value
    numbers |= {id(node): len(inputs) + i for i, node in enumerate(nodes)}
    steps = tuple(
        (str(node.step), tuple(numbers[key] for key in _argument_keys(node))) for node in nodes
    )
    formula = Formula(steps, tuple(numbers[id(end)] for end in ends.values()))
    return apply(op, formula, inputs, outs, device)


def _computed_if_small(
    nodes: list[Traced], ends: Iterable[int], outs: list[Any], device: str
) -> list[Any] | None:
    """Run the steps as they stand, since on little data a formula costs more to build than to run.

    Whatever is unusual or wrong is left to the formula, which words the errors.
    """
    given = {
        id(x): x.arguments[0] if type(x) is Traced else x
        for node in nodes
        for x in node.arguments
        if type(x) is not Traced or x.step is None
    }
    arrays = [x for x in given.values() if type(x) is np.ndarray]
    try:
        whole = np.broadcast(*arrays)
        steps = len(nodes) * whole.size
        if whole.size > _SMALL or not is_numpy_work(given.values(), outs, device, steps):
            return None
        values = {}
        for node in nodes:
            taken = [given[id(x)] for x in node.arguments]
            given[id(node)] = values[node.serial] = NUMPY_STEPS[str(node.step)](*taken)
    except (ValueError, TypeError):
        return None
    results = [values[serial] for serial in ends]
    if any(x.shape != whole.shape for x in (*results, *outs)):
        return None
    pairs = list(zip(outs, results, strict=False))
    if not all(np.can_cast(x.dtype, out.dtype, "same_kind") for out, x in pairs):
        return None
    for out, x in pairs:
        out[...] = x
    return outs or results


def _is_step(x: Any) -> bool:
    return isinstance(x, Traced) and x.step is not None


def _steps_before(ends: Iterable[Traced]) -> list[Traced]:
    """The steps that ``ends`` need, themselves included, in the order in which they were taken."""
    found: dict[int, Traced] = {}
    todo = list(ends)
    while todo:
        node = todo.pop()
        if node.serial not in found:
            found[node.serial] = node
            todo += filter(_is_step, node.arguments)
    return [found[serial] for serial in sorted(found)]


def _argument_keys(node: Traced) -> list[Hashable]:
    """Key a step's arguments. Each use of a number is apart, so equal ones compile nothing new."""
    return [
        (node.serial, place) if isinstance(x, int | float | np.generic) else id(x)
        for place, x in enumerate(node.arguments)
    ]
