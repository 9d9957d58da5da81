"""Gives the warnings that scikit-learn would, so that users' filters go on matching them."""

import sys
import warnings


def warn_as_sklearn(plain: type, message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the module of the scikit-learn class ``plain``, which a filter may name."""
    module = sys.modules[plain.__module__]
    registry = vars(module).setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category, str(module.__file__), 1, module.__name__, registry)
