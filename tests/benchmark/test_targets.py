"""The hardware targets, read from made-up results."""

from pathlib import Path

import pytest

from benchmarks import targets
from benchmarks.job import Settings
from benchmarks.suites import all_jobs

SECONDS = {"scikit-learn": 10, "PyTorch cuda": 0.6, "3 plain fits": 0.3, "the search": 0.25}


def measured(kind="discrete", *, quick=False, folder=Path("data"), torch=("cpu", "cuda"), fails=""):
    """A document with the real jobs' names and contenders."""
    settings = Settings(quick, folder, "gpu:0", kind == "software", [*torch], gpu_only=True)
    jobs = [
        {
            "name": job.name,
            "description": job.description,
            "results": [
                {
                    "contender": c.name,
                    "failure": "no shader ran" if c.name == fails else None,
                    "warm_seconds": [0, SECONDS.get(c.name, 0.4), 99],
                    "notes": {targets.QUEUED: [50_000 if c.name == "PyTorch cuda" else 31_000]},
                }
                for c in job.contenders
            ],
        }
        for job in all_jobs(settings)
    ]
    return {"adapter": {"kind": kind}, "quick": quick, "jobs": jobs}


def outcomes(*documents):
    return [line.strip() for line in targets.text(documents).splitlines()[2::2]]


def test_each_figure_is_set_against_its_target():
    assert outcomes(measured()) == [
        "MET: 62.0%, from 31,000 against 50,000 GFLOP/s",
        "MET: 25.00x, from 0.400 s against 10.000 s",
        "MISSED: 1.50x, from 0.400 s against 0.600 s",
        "MET: 2.50, from 0.250 s against 0.100 s for one",
        *["MET: 25.00x, from 0.400 s against 10.000 s"] * 5,
        "MISSED: 25.00x, from 0.400 s against 10.000 s",
        "MISSED: 1.50x, from 0.400 s against 0.600 s",
        *["MET: 0.40 s, from the warm runs' median"] * 2,
    ]


@pytest.mark.parametrize(("kind", "why"), [("software", "not a GPU's"), ("discrete", "reduced")])
def test_reduced_sizes_get_no_verdict(kind, why):
    for outcome in outcomes(measured(kind, quick=True)):
        assert outcome.startswith("no verdict")
        assert why in outcome


def test_synthetic_data_get_no_verdict():
    assert outcomes(measured(folder=None))[1].startswith("no verdict (synthetic data)")


def test_a_missing_figure_says_why():
    assert outcomes() == ["not measured"] * len(targets.TARGETS)
    assert outcomes(measured(torch=()))[0] == "not measured: PyTorch cuda did not run"
    failed = outcomes(measured(fails="scrygpu gpu"))
    assert failed[:3] == ["not measured: scrygpu gpu failed: no shader ran"] * 3


def test_gpu_only_keeps_the_baseline_and_the_gpus():
    (job,) = (job for job in measured()["jobs"] if job["name"] == targets.MLP)
    names = [result["contender"] for result in job["results"]]
    assert names == ["scikit-learn", "scrygpu gpu", "PyTorch cuda"]
