# Written by scripts/stubs.py.
from typing import Any

def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: Any = None,
    ensure_all_finite: Any = True,
    device: str = "auto",
    **kwds: Any,
) -> Any: ...
