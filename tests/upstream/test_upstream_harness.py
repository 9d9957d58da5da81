"""The harness swaps what it should, and lets no surprise through."""

import pytest
from upstream_harness import Case, Expected, Suite, complaints, counts, run

SUITE = Suite(
    "sample",
    least_share=0.5,
    failures={"test_b": Expected("known", "Boom"), "test_a": Expected("float32", "", ("gpu",))},
)
PASSED = Case("test_a", "passed", "", fitted=True, dispatched=False)
FAILED = Case("test_b[1]", "failed", "Boom!", fitted=True, dispatched=False)

SAMPLE = """
import pytest
import sklearn.neural_network
from sklearn import neural_network
from sklearn.neural_network import MLPClassifier, MLPRegressor

@pytest.mark.parametrize(
    "kind", [MLPRegressor, neural_network.MLPRegressor, sklearn.neural_network.MLPRegressor]
)
def test_swapped(kind):
    assert kind(max_iter=1).fit([[0], [1]], [0, 1]).device_ == "cpu"

def test_not_swapped():
    MLPClassifier(max_iter=1).fit([[0], [1]], [0, 1])

def test_skipped():
    pytest.skip()

def test_failed():
    raise ValueError("Boom")
"""


@pytest.mark.slow
def test_a_run_swaps_every_form_of_import_and_records_each_case(tmp_path, monkeypatch):
    (tmp_path / "sample.py").write_text(SAMPLE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CI", "true")
    cases = run("sample", ["MLPRegressor"], "cpu", tmp_path)
    assert [case.outcome for case in cases] == ["passed"] * 4 + ["skipped", "failed"]
    assert list(counts(cases).values()) == [6, 1, 3, 3, 0]
    assert "ValueError: Boom" in cases[-1].error


def test_a_suite_swaps_the_registrys_estimators_of_its_package():
    suite = Suite("sklearn.neural_network.tests.test_mlp", 1, also_swap=("Ridge",))
    assert suite.swap == ["MLPClassifier", "MLPRegressor", "Ridge"]


def test_listed_failures_and_skips_are_accepted():
    skipped = Case("test_c", "skipped", "", fitted=False, dispatched=False)
    assert complaints(SUITE, "cpu", [PASSED, FAILED, skipped]) == []


@pytest.mark.parametrize(
    ("cases", "complaint"),
    [
        ([PASSED, FAILED, FAILED._replace(name="test_c", fitted=False)], "not listed"),
        ([PASSED, FAILED._replace(error="another error")], "not listed"),
        ([PASSED, FAILED._replace(outcome="passed")], "passed, but is listed"),
        ([PASSED], "does not exist"),
        ([PASSED, FAILED, FAILED], "Only 1 of 3"),
        ([FAILED._replace(fitted=False)], "No case fitted"),
        ([PASSED._replace(dispatched=True), FAILED], "1 cases dispatched"),
    ],
)
def test_surprises_are_reported(cases, complaint):
    (found,) = complaints(SUITE, "cpu", cases)
    assert complaint in found


def test_a_gpu_run_without_shaders_is_reported():
    cases = [PASSED._replace(name="test_c"), PASSED._replace(outcome="skipped"), FAILED]
    assert complaints(SUITE, "gpu", cases) == ["0 cases dispatched shaders with device='gpu'"]
