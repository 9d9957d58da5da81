"""The dry run counts what the real run does."""

import pytest

import scrygpu
from benchmarks import dry_run
from benchmarks.data import Blobs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@pytest.mark.usefixtures("gpu")
def test_a_replay_has_the_steps_and_the_readbacks_of_a_fit():
    params = {"hidden_layer_sizes": (8,), "batch_size": 20, "max_iter": 2, "random_state": 0}
    job = dry_run.Job("neural_network.MLPClassifier", params, Blobs(800, 12, 3, "float32"))
    X, y = job.data.load()

    def profile_of(rows):
        with scrygpu.profile() as counters:
            scrygpu.MLPClassifier(**params, device="gpu").fit(X[:rows], y[:rows])
        return counters

    half, whole = profile_of(400), profile_of(800)
    run, sklearn_seconds = dry_run.measure(job, repeats=1)

    assert run.steps == 80
    assert len(run.step_workgroups) == (whole.dispatches - half.dispatches) / 40 > 0
    assert len(run.workgroups) == whole.dispatches + run.submits
    assert (run.readbacks, run.bytes_down) == (whole.readbacks, whole.bytes_downloaded)
    assert 0 < run.dispatching < run.seconds
    assert (
        f"takes {len(run.step_workgroups)} dispatches" in dry_run.describe(run, sklearn_seconds)[-1]
    )


def test_a_step_leaves_out_the_markers_and_the_set_up():
    run = dry_run.Run(workgroups=[99, *10 * [8, 1, 32, 8], *9 * [1]], steps=10, submits=9)
    assert run.step_workgroups == [1, 8, 8, 32]
