"""The data of a fit, as it stands once scikit-learn has checked, split and binned it."""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sklearn.model_selection import train_test_split

from scrygpu._runtime.program import HostArray


class Binned(NamedTuple):
    X: HostArray
    y: HostArray
    weights: HostArray | None


@dataclass
class Seen:
    """What scikit-learn's ``fit`` has passed through the estimator's methods, in order."""

    targets: list[HostArray] = field(default_factory=list)
    tables: list[tuple[HostArray, HostArray | None]] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    def sets(self, estimator: Any) -> list[Binned]:
        """The training set, and then the validation set if there is one."""
        targets = self.targets
        if len(targets) < len(self.tables):
            # No method sees the split targets, but the seed gives the same split again.
            (y,) = targets
            targets = train_test_split(
                y,
                test_size=estimator.validation_fraction,
                stratify=y if hasattr(estimator._loss, "predict_proba") else None,
                random_state=estimator._random_seed,
            )
        return [Binned(X, y, w) for (X, w), y in zip(self.tables, targets, strict=False)]
