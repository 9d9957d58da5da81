"""Diverts the calls of a function, whoever holds it, by exchanging its code object.

Assigning to a class or a module would miss every name that was bound earlier. It would also cover
up the wrappers of tools such as MLflow, and be lost when they restore what they had found.
"""

import ast
import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

Handler = Callable[["Hook", tuple[Any, ...], dict[str, Any]], Any]


class Hook:
    """While it is applied, calls of ``function`` go to ``handler``, which may call ``original``."""

    def __init__(self, function: FunctionType, handler: Handler) -> None:
        self.function, code = function, function.__code__
        self.original = FunctionType(
            code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        self.original.__kwdefaults__ = function.__kwdefaults__
        functools.update_wrapper(self.original, function)
        # inspect, and so metadata routing, must go on finding the parameters and the source.
        self._added: dict[str, Any] = {}
        if hasattr(function, "__wrapped__"):
            vars(self.original)["__wrapped__"] = function.__wrapped__
        else:
            del vars(self.original)["__wrapped__"]
            self._added = {"__wrapped__": self.original}
            if not hasattr(function, "__signature__"):
                self._added["__signature__"] = inspect.signature(function)
        template, call = _template(len(code.co_freevars)), functools.partial(handler, self)
        self._code = template.replace(
            co_consts=tuple(call if value == "handler" else value for value in template.co_consts),
            # joblib's Memory reads the source from here, and would otherwise clear its cache.
            co_filename=code.co_filename,
            co_firstlineno=code.co_firstlineno,
            co_name=code.co_name,
            co_qualname=code.co_qualname,
        )

    def apply(self) -> None:
        vars(self.function).update(self._added)
        self.function.__code__ = self._code

    def revert(self) -> None:
        self.function.__code__ = self.original.__code__
        for name in self._added:
            vars(self.function).pop(name, None)


def function_in(attribute: Any, package: str) -> FunctionType | None:
    """Return the package's own function behind a descriptor and other tools' wrappers.

    None means that there is none, or that it is a generator, whose work outlasts its call.
    """
    # available_if keeps its function in fn.
    found = getattr(attribute, "fget", None) or getattr(attribute, "fn", attribute)

    def is_own(function: Any) -> bool:
        home = getattr(function, "__globals__", {}).get("__name__", "")
        return isinstance(function, FunctionType) and home.partition(".")[0] == package

    found = inspect.unwrap(found, stop=is_own) if isinstance(found, FunctionType) else None
    return found if is_own(found) and not inspect.isgeneratorfunction(found) else None


@functools.cache
def _template(cells: int) -> CodeType:
    """Compile a function that passes its arguments on. Python wants as many cells as before."""
    names = ", ".join(f"cell{i}" for i in range(cells))
    source = (
        f"def outer({names}):\n"
        "    def divert(*args, **kwargs):\n"
        f"        {f'nonlocal {names}' if cells else 'pass'}\n"
        "        call = 'handler'\n"
        "        return call(args, kwargs)\n"
    )
    tree = ast.parse(source)
    for node in ast.walk(tree):  # A traceback will show the function's first line, with no marks.
        vars(node).update(lineno=1, end_lineno=1, col_offset=-1, end_col_offset=-1)
    code = compile(tree, "<scrygpu.accel>", "exec")
    for _ in ("outer", "divert"):
        code = next(value for value in code.co_consts if isinstance(value, CodeType))
    return code
