"""The parts of a run, the most valuable first. The budgets add up to the default time limit."""

import importlib.util
import os
import sys
from pathlib import Path

from benchmarks import targets
from benchmarks.offline import FASHION_MNIST, ROOT, WHEELS
from benchmarks.offline.environment import SITE
from benchmarks.offline.parts import Part

# The benchmark's clock starts after its imports, and it must end in time to save what it has.
_BENCHMARK_MARGIN = 5
_OP_TESTS = ["ops/test_op_table.py", "ops/test_histogram.py", "trees/test_fixed_point.py"]
# A pack has no room for pandas.
_OP_TESTS += ["trees/test_boosting_parity.py"] if importlib.util.find_spec("pandas") else []
_OPS = ("elementwise", "reductions", "softmax", "attention", "conv")


def install(pack: Path) -> Part:
    wheels = sorted((pack / WHEELS).glob("*.whl"))
    pip = next(([f"{w}/pip"] for w in wheels if w.name.startswith("pip-")), ["-m", "pip"])
    options = ["--isolated", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir"]
    options.append("--root-user-action=ignore")
    return _python("install", 20, *pip, "install", "--quiet", *options, "--target", SITE, *wheels)


def list_adapters(name: str) -> Part:
    return _python(name, 30, "-m", "benchmarks.offline.adapters", f"{name}.json")


def measurements(pack: Path, *, software: bool) -> list[Part]:
    """A software adapter gets tiny sizes and few of the tests. Figures go in `<name>.json`."""
    data = ("--fashion-mnist", pack / FASHION_MNIST)

    def benchmark(name: str, budget: float, *jobs: str, repeats: int = 1, torch: bool) -> Part:
        command = [sys.executable, "-m", "benchmarks", *jobs, *data, "--gpu-only"]
        command += ["--software"] if software else ["--repeats", str(repeats)]
        command += ["--json", f"{name}.json", *([] if torch else ["--no-torch"]), "--time-limit"]
        return Part(name, budget, lambda s: [*command, str(max(1, int(s - _BENCHMARK_MARGIN)))])

    def kernel_times(name: str, budget: float, *jobs: str) -> Part:
        options = (*data, "--json", f"{name}.json")
        return _python(name, budget, "-m", "benchmarks.kernel_times", *jobs, *options)

    def tests(name: str, budget: float, *paths: str, few: str) -> Part:
        # With workers, a test that crashes loses only itself.
        workers = 1 if software else min(8, len(os.sched_getaffinity(0)))
        chosen = "not opengl" + (f" and ({few})" if software else "")
        options = ["-p", "xdist", "-n", str(workers), "-p", "no:cacheprovider", "-k", chosen]
        files = [ROOT / "tests" / path for path in paths]
        command = ["env", "OMP_NUM_THREADS=1", sys.executable, "-m", "pytest", "-q", "--tb=short"]
        return Part(name, budget, lambda _: [*command, *options, *files])

    # A failed check is remembered, which must not change what the later parts run.
    check = ["env", "SCRYGPU_CACHE_DIR=check-records", sys.executable, "-m", "scrygpu", "check"]
    return [
        Part("check", 50, lambda _: check),
        _python("tune", 45, "-m", "scrygpu", "tune"),
        benchmark("matmul", 45, targets.MATMUL, repeats=5, torch=True),
        benchmark("mlp", 65, targets.MLP, repeats=2, torch=True),
        benchmark("hundred-fits", 20, targets.HUNDRED_FITS, repeats=5, torch=False),
        kernel_times("kernel-times-core", 30, "floor", "mlp", "matmul"),
        tests("kernel-tests", 35, "kernels", few="test_mlp_kernels or test_gram_kernel"),
        benchmark("linear-cv", 30, targets.LASSO_CV, targets.RIDGE_CV, torch=False),
        benchmark("boosting", 15, targets.BOOSTING, torch=False),
        benchmark("sparse-logistic", 25, targets.SPARSE_LOGISTIC, repeats=1, torch=False),
        kernel_times("kernel-times-rest", 30, "neighbors", "kmeans", "gram", "boosting", "ops"),
        tests("op-tests", 25, *_OP_TESTS, few="test_fixed_point"),
        # From here on, parts live mostly on the time that the others leave.
        benchmark("explore", 10, targets.TSNE, targets.HDBSCAN, torch=False),
        benchmark("forest", 10, targets.FOREST, torch=False),
        benchmark("tabular", 5, targets.TABULAR, torch=True),
        benchmark("svm", 5, "svm.svc", "svm.svr", targets.SVC, torch=False),
        benchmark("neighbors", 10, "neighbors.fashion-many", torch=True),
        benchmark("linear", 10, "linear.ridge-float32", "linear.pca-float32", torch=True),
        benchmark("ops", 5, *(f"ops.{name}" for name in _OPS), torch=True),
        benchmark("kmeans", 5, "cluster.kmeans", torch=False),
    ]


def _python(name: str, budget: float, *arguments: str | Path) -> Part:
    return Part(name, budget, lambda _: [sys.executable, *arguments])
