"""Reads LogisticRegression's parameters, which each scikit-learn spells in its own way.

scikit-learn words the warnings and errors for its deprecated parameters in the body of ``fit``, and
has no function that only checks them. So if one is set, it gets a problem of three rows to fit.
"""

import contextlib
import inspect
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from scrygpu._compat.private import SKLEARN_VERSION

KEEPS_FLOAT32 = SKLEARN_VERSION >= (1, 9)
"""Whether "lbfgs" fits float32 input in float32."""

_DEFAULTS = {p.name: p.default for p in inspect.signature(LogisticRegression).parameters.values()}
_CHANGING = {
    "penalty": (1, 6),
    "l1_ratio": (1, 6),
    "dual": (1, 6),
    "multi_class": (1, 6),
    "n_jobs": (1, 8),
    "C": (1, 10),
    "intercept_scaling": (1, 10),
}
"""The parameters that ``fit`` may warn of or refuse, from these versions on."""
_CHECKED = [n for n, since in _CHANGING.items() if n in _DEFAULTS and since <= SKLEARN_VERSION]


def why_no_kernel(e: Any, y: Any) -> str | None:
    """Give the reason why these parameters ask for more than one L-BFGS fit, if they do."""
    if e.solver == "auto" and e.l1_ratio and inverse_strength(e) < np.inf:
        return f"l1_ratio={e.l1_ratio!r} is CPU-only; set l1_ratio=0 to use the GPU"
    if e.solver not in ("lbfgs", "auto"):
        return f"solver={e.solver!r} is CPU-only; set solver='lbfgs' to use the GPU"
    if "multi_class" in _DEFAULTS and e.multi_class in ("ovr", "multinomial"):
        with contextlib.suppress(TypeError, ValueError):
            if (len(np.unique(y)) > 2) == (e.multi_class == "ovr"):
                return (
                    f"multi_class={e.multi_class!r} is CPU-only here; leave it out to use the GPU"
                )
    return None


def inverse_strength(e: Any) -> float:
    """Return C, however it was given. It is infinite if there is no penalty."""
    if "penalty" in _DEFAULTS and e.penalty is None:
        return np.inf
    if e.C == "deprecated":
        return 1 / float(e.alpha) if e.alpha else np.inf
    return float(e.C)


def check_parameters(e: Any) -> None:
    """Give scikit-learn's warnings and errors for deprecated and conflicting parameters."""
    if any(getattr(e, name) != _DEFAULTS[name] for name in _CHECKED):
        names = {*_CHECKED, "solver", "C", "alpha"} & _DEFAULTS.keys()
        LogisticRegression(**{n: getattr(e, n) for n in names}).fit(np.zeros((3, 1)), [0, 1, 2])


def without_deprecations(e: Any) -> dict[str, Any]:
    """Return parameters that pose the same problem, and of which ``fit`` does not warn."""
    C = inverse_strength(e)
    strength = {"alpha": 1 / C} if "alpha" in _DEFAULTS else {"C": C}
    return {name: _DEFAULTS[name] for name in _CHECKED} | strength
