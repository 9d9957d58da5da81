"""The figures that scrygpu is held to on a hardware GPU, read from the benchmark's JSON.

It imports only the standard library, because scripts/gpu-run uses it before anything is installed.
"""

import statistics
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

NOT_A_GPU = "software adapter: not a GPU's timing"
MATMUL, MLP, HUNDRED_FITS = "matmul.square", "mlp.fashion-float32", "search.mlp-100-fits"
LASSO_CV, RIDGE_CV = "linear.lasso-cv", "linear.ridge-cv"
BOOSTING, SPARSE_LOGISTIC = "boosting.binary", "linear.logistic-sparse"
FOREST = "forest.large"
TSNE, HDBSCAN = "explore.tsne-large", "explore.hdbscan-large"
SVC, TABULAR = "svm.svc-large", "tabular.one-cycle"
QUEUED = "queued GFLOP/s"


class MissingError(Exception):
    """A figure cannot be given, for the reason in the message."""


class Results:
    """One job's contenders, of which only those with right answers give a figure."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._results = {result["contender"]: result for result in job["results"]}
        software = "scrygpu software adapter"
        self.ours = software if software in self._results else "scrygpu gpu"

    def seconds(self, contender: str) -> float:
        return statistics.median(self._of(contender)["warm_seconds"])

    def note(self, contender: str, name: str) -> float:
        return statistics.median(self._of(contender)["notes"][name])

    def _of(self, contender: str) -> dict[str, Any]:
        if contender not in self._results:
            raise MissingError(f"{contender} did not run")
        if failure := self._results[contender]["failure"]:
            raise MissingError(f"{contender} failed: {failure}")
        return self._results[contender]


class Target(NamedTuple):
    name: str
    job: str
    figure: Callable[[Results], tuple[float, str]]
    """Gives the figure, and in words the measurements behind it."""
    bound: float
    form: str
    at_most: bool = False


def _share_of_cublas(results: Results) -> tuple[float, str]:
    ours, cublas = results.note(results.ours, QUEUED), results.note("PyTorch cuda", QUEUED)
    return ours / cublas, f"{ours:,.0f} against {cublas:,.0f} GFLOP/s"


def _speed_up_over(rival: str) -> Callable[[Results], tuple[float, str]]:
    def figure(results: Results) -> tuple[float, str]:
        ours, theirs = results.seconds(results.ours), results.seconds(rival)
        return theirs / ours, f"{ours:.3f} s against {theirs:.3f} s"

    return figure


def _seconds(results: Results) -> tuple[float, str]:
    return results.seconds(results.ours), "the warm runs' median"


def _in_plain_fits(results: Results) -> tuple[float, str]:
    search, one = results.seconds("the search"), results.seconds("3 plain fits") / 3
    return search / one, f"{search:.3f} s against {one:.3f} s for one"


_FIT = "MLPClassifier((256, 128)) on Fashion-MNIST, speed-up over"
_CV = "on 20,000 Fashion-MNIST rows, speed-up over scikit-learn"
TARGETS = (
    Target(
        "matmul at 4096^3, share of cuBLAS float32 (TF32 off)",
        MATMUL,
        _share_of_cublas,
        0.6,
        "{:.1%}",
    ),
    Target(f"{_FIT} scikit-learn", MLP, _speed_up_over("scikit-learn"), 20, "{:.2f}x"),
    Target(f"{_FIT} eager PyTorch on CUDA", MLP, _speed_up_over("PyTorch cuda"), 2, "{:.2f}x"),
    Target("100 small MLP fits, in units of one", HUNDRED_FITS, _in_plain_fits, 3, "{:.2f}", True),
    Target(f"LassoCV {_CV}", LASSO_CV, _speed_up_over("scikit-learn"), 10, "{:.2f}x"),
    Target(f"RidgeCV {_CV}", RIDGE_CV, _speed_up_over("scikit-learn"), 10, "{:.2f}x"),
    Target(
        "Sparse LogisticRegression on 500,000 x 100,000, speed-up over scikit-learn",
        SPARSE_LOGISTIC,
        _speed_up_over("scikit-learn"),
        10,
        "{:.2f}x",
    ),
    Target(
        "Random forest on 200,000 x 128, speed-up over scikit-learn on all cores",
        FOREST,
        _speed_up_over("scikit-learn"),
        10,
        "{:.2f}x",
    ),
    Target(
        "Boosting on 2,000,000 x 50, speed-up over scikit-learn",
        BOOSTING,
        _speed_up_over("scikit-learn"),
        5,
        "{:.2f}x",
    ),
    Target(
        "SVC on all 60,000 Fashion-MNIST rows, speed-up over scikit-learn",
        SVC,
        _speed_up_over("scikit-learn"),
        50,
        "{:.2f}x",
    ),
    Target(
        "TabularMLPClassifier on 5,000 x 30, speed-up over eager PyTorch on CUDA",
        TABULAR,
        _speed_up_over("PyTorch cuda"),
        3,
        "{:.2f}x",
    ),
    Target("t-SNE of all 70,000 Fashion-MNIST images", TSNE, _seconds, 3, "{:.2f} s", True),
    Target("HDBSCAN of 200,000 x 128", HDBSCAN, _seconds, 3, "{:.2f} s", True),
)


def text(documents: Iterable[dict[str, Any]], targets: Iterable[Target] = TARGETS) -> str:
    """State each target and how it fared, given what `python -m benchmarks --json` wrote."""
    found = {job["name"]: (job, document) for document in documents for job in document["jobs"]}
    lines = ["Targets on a hardware GPU"]
    for target in targets:
        bound = f"at {'most' if target.at_most else 'least'} {target.form.format(target.bound)}"
        outcome = _outcome(target, *found[target.job]) if target.job in found else "not measured"
        lines += [f"  {target.name}: {bound}", f"    {outcome}"]
    return "\n".join(lines)


def _outcome(target: Target, job: dict[str, Any], document: dict[str, Any]) -> str:
    try:
        value, basis = target.figure(Results(job))
    except MissingError as missing:
        return f"not measured: {missing}"
    if document["adapter"]["kind"] == "software":
        verdict = f"no verdict ({NOT_A_GPU}, at reduced sizes)"
    elif document["quick"]:
        verdict = "no verdict (reduced sizes)"
    elif "SYNTHETIC" in job["description"]:
        verdict = "no verdict (synthetic data)"
    else:
        is_met = value <= target.bound if target.at_most else value >= target.bound
        verdict = "MET" if is_met else "MISSED"
    return f"{verdict}: {target.form.format(value)}, from {basis}"
