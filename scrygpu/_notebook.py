"""The ``%%scrygpu.profile`` cell magic, which ``%load_ext scrygpu`` registers."""

import ast
from typing import Any, cast

from scrygpu._runtime.profile import profile


def register_magics(shell: Any) -> None:
    """Add the magic to an IPython shell."""
    from IPython.core.error import UsageError
    from IPython.display import display

    def profile_cell(line: str, cell: str) -> Any:
        """Run the cell, and show where its time went and which calls scrygpu speeds up."""
        if line.strip():
            raise UsageError(f"%%scrygpu.profile takes no arguments, got {line.strip()!r}.")
        # As with %%time, the value of the last expression is the cell's, and errors are its own.
        try:
            with profile() as recorded:
                return _run(shell, cell)
        finally:
            cast(Any, display)(recorded)

    shell.register_magic_function(profile_cell, "cell", "scrygpu.profile")


def _run(shell: Any, cell: str) -> Any:
    source = shell.transform_cell(cell)
    name = shell.compile.cache(source, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    namespaces = shell.user_global_ns, shell.user_ns
    exec(shell.compile(tree, name, "exec"), *namespaces)
    if last is None:
        return None
    value = eval(shell.compile(ast.Expression(last.value), name, "eval"), *namespaces)
    return None if shell.displayhook.semicolon_at_end_of_expression(source) else value
