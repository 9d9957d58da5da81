"""Records a function of elementwise ops as one formula."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from scrygpu._kernels.formula import Formula
from scrygpu.ops._array import Array
from scrygpu.ops._elementwise import apply
from scrygpu.ops._operators import Operators

_serials = itertools.count()


class Traced(Operators):
    """Stands for an argument, which has no ``step``, or for a step's result."""

    __slots__ = ("arguments", "name", "serial", "step")
    _has_memory = False

    def __init__(self, step: str | None, arguments: Sequence[Any], name: str = "") -> None:
        self.step, self.arguments, self.name, self.serial = step, arguments, name, next(_serials)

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
    shape of the inputs. The fused function also takes ``out=`` and ``device=``.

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
            return fn(*args, **kwargs)
        returned = fn(
            *(stand_in(f"argument {i + 1}", x) for i, x in enumerate(args)),
            **{name: stand_in(name, x) for name, x in kwargs.items()},
        )
        several = isinstance(returned, tuple)
        outs = {} if out is None else {"out": out}
        if several and out is not None:
            if not isinstance(out, tuple) or len(out) != len(returned):
                raise ValueError(f"fuse: out must be a tuple of {len(returned)} arrays.")
            outs = {f"out[{i}]": own for i, own in enumerate(out)}
        results = compute("fuse", returned if several else [returned], outs, device)
        return tuple(results) if several else results[0]

    return fused


def stand_in(name: str, x: Any) -> Any:
    is_array = isinstance(x, list | Array) or np.ndim(x) > 0 or isinstance(x, np.ndarray)
    return Traced(None, [x], name) if is_array else x


def compute(op: str, results: Sequence[Any], outs: dict[str, Any], device: str) -> list[Any]:
    """Apply the formula that leads to these stand-ins."""
    results = [
        x
        if isinstance(x, Traced) and x.step and not any(x is y for y in results[:i])
        else Traced("copy", [x])
        for i, x in enumerate(results)
    ]
    nodes, todo = dict[int, Traced](), list(results)
    while todo:
        node = todo.pop()
        if node.step and node.serial not in nodes:
            nodes[node.serial] = node
            todo += (x for x in node.arguments if isinstance(x, Traced))
    ordered = [nodes[serial] for serial in sorted(nodes)]

    inputs: dict[str, Any] = {}
    numbers: dict[Any, int] = {}

    def key_of(x: Any, node: Traced, place: int) -> Any:
        """Each use of a number is an input of its own, so that equal ones compile nothing new."""
        return (node.serial, place) if isinstance(x, int | float) else id(x)

    for node in ordered:
        for place, x in enumerate(node.arguments):
            if not (isinstance(x, Traced) and x.step) and key_of(x, node, place) not in numbers:
                numbers[key_of(x, node, place)] = len(inputs)
                name, value = (x.name, x.arguments[0]) if isinstance(x, Traced) else ("", x)
                inputs[name or f"constant {len(inputs) + 1}"] = value
    numbers |= {id(node): len(inputs) + i for i, node in enumerate(ordered)}
    steps = tuple(
        (str(node.step), tuple(numbers[key_of(x, node, i)] for i, x in enumerate(node.arguments)))
        for node in ordered
    )
    formula = Formula(steps, tuple(numbers[id(result)] for result in results))
    return apply(op, formula, inputs, outs, device)
