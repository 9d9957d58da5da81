"""scikit-learn's private names, looked up on first use, so that one that moves costs little."""

import functools
import pkgutil
from typing import Any

import sklearn
from sklearn.utils.fixes import parse_version

SKLEARN_VERSION: tuple[int, ...] = parse_version(sklearn.__version__).release[:2]


class PrivateNames:
    """The private names that one family relies on, as attributes.

    Each is given as "module:name" within scikit-learn, or for a method "module:Class.method".
    """

    def __init__(self, **places: str) -> None:
        self.places = places

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("places", ()):
            raise AttributeError(name)
        found = vars(self)[name] = pkgutil.resolve_name(f"sklearn.{self.places[name]}")
        return found

    @functools.cached_property
    def missing(self) -> str | None:
        """The reason to leave the family's work to scikit-learn, if a name has moved."""
        for name, place in self.places.items():
            try:
                getattr(self, name)
            except (ImportError, AttributeError):
                return (
                    f"scikit-learn {sklearn.__version__} has no sklearn.{place.replace(':', '.')}, "
                    "which scrygpu relies on; upgrade scrygpu"
                )
        return None if self is common else common.missing


common = PrivateNames(
    check_sample_weight="utils.validation:_check_sample_weight",
    count_rows="utils.validation:_num_samples",
    pick_rows="utils:_safe_indexing",
    openmp_threads="utils._openmp_helpers:_openmp_effective_n_threads",
)
"""What every family may use."""
