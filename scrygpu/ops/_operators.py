"""Python's operators, for resident arrays and for the arguments of a fused function."""

from collections.abc import Callable
from typing import Any

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""What an Array's methods call. The ops are built on Array, so their package fills this in."""


def _operator(name: str, *, reflected: bool = False, in_place: bool = False) -> Callable[..., Any]:
    def method(self: Any, *other: Any) -> Any:
        if other and not _is_operand(other[0]):
            return NotImplemented
        operands = (*other, self) if reflected else (self, *other)
        return self._operate(name, operands, in_place)

    return method


def _is_operand(value: object) -> bool:
    return isinstance(value, (Operators, int, float, list, tuple)) or hasattr(value, "__array__")


def _arithmetic(name: str) -> tuple[Callable[..., Any], ...]:
    return _operator(name), _operator(name, reflected=True), _operator(name, in_place=True)


class Operators:
    __slots__ = ()
    # NumPy then hands `ndarray + Array` to us, rather than quietly downloading the Array.
    __array_priority__ = 100

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow")
    __neg__, __abs__ = _operator("negative"), _operator("abs")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __hash__ = object.__hash__

    def _operate(self, name: str, operands: tuple[Any, ...], in_place: bool) -> Any:
        return FUNCTIONS[name](*operands, out=self if in_place else None)
