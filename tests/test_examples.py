"""Every example runs as a user would run it, with the machine's drivers and with none."""

import gzip
import os
import re
import runpy
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import scrygpu
from support import NO_DRIVER

EXAMPLES = Path(__file__).parents[1] / "examples"
# These are long in full, so they have a quick mode and a test of their own.
WITH_PLOTS = ("fashion_mnist", "grid_search", "imbalanced_table", "map_and_cluster")
# These are checked on each device, in the tests' own process.
ON_OPS = ("time_series_features", "transformer_block")
# .ci/run runs this one, since the package that has its table must stay out of .venv.
_APART = (*WITH_PLOTS, *ON_OPS, "tabular_network")
SHORT = sorted(path for path in EXAMPLES.glob("*.py") if path.stem not in _APART)


def run_python(*args, cwd, **env):
    inherited = {name: value for name, value in os.environ.items() if name != "SCRYGPU_DEVICE"}
    done = subprocess.run(
        [sys.executable, *args],
        cwd=cwd,
        env=inherited | env,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def assert_quickstart_ran_on(device, output):
    assert float(re.search(r"Test accuracy: (\S+)", output)[1]) > 0.95
    assert f"fitted on: {device}" in output
    assert re.search(rf"MLPClassifier\.fit ran 13 times on the {device.upper()}: \w", output)


@pytest.mark.parametrize("example", SHORT, ids=lambda path: path.stem)
@pytest.mark.slow
def test_example_prints_its_result_and_leaves_no_files(example, tmp_path):
    assert run_python(example, cwd=tmp_path).strip()
    assert not list(tmp_path.iterdir())


@pytest.fixture
def images(tmp_path_factory):
    """Fashion-MNIST's files, holding a stand-in: noise, with a bright band for each class."""
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for part in ("train", "t10k"):
        labels = rng.integers(10, size=600, dtype=np.uint8)
        pixels = rng.integers(128, size=(600, 28, 28), dtype=np.uint8)
        pixels[np.arange(600), labels] += 127
        for name, array in (("images-idx3", pixels), ("labels-idx1", labels)):
            header = struct.pack(f">{array.ndim + 1}i", 0x800 + array.ndim, *array.shape)
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(
                gzip.compress(header + array.tobytes())
            )
    return folder


@pytest.mark.parametrize("name", WITH_PLOTS)
@pytest.mark.slow
def test_quick_mode_says_so_and_leaves_only_the_plot_asked_for(name, images, tmp_path):
    data = [images] if name in ("fashion_mnist", "map_and_cluster") else []
    output = run_python(EXAMPLES / f"{name}.py", *data, "--quick", "--plot=p.png", cwd=tmp_path)
    assert "quick mode" in output
    assert [path.name for path in tmp_path.iterdir()] == ["p.png"]
    if name == "map_and_cluster":
        assert float(re.search(r"HDBSCAN of the map +10 +\S+ +(\S+)", output)[1]) > 0.9
    if name == "fashion_mnist":
        assert [float(x) > 0.9 for x in re.findall(r"Test accuracy: (\S+)", output)] == [True] * 2
    if name == "grid_search":
        assert re.search(
            r"MLPClassifier.fit \(batch\) +1 .*MLPClassifier.predict +105 ", output, re.S
        )
        assert float(re.search(r"Test accuracy: (\S+)", output)[1]) > 0.85


@pytest.mark.slow
def test_fashion_mnist_says_where_to_get_missing_data(tmp_path):
    with pytest.raises(AssertionError, match="Install the package dataset-fashion-mnist"):
        run_python(EXAMPLES / "fashion_mnist.py", tmp_path, cwd=tmp_path)


@pytest.mark.slow
def test_quickstart_needs_no_driver(tmp_path):
    if sys.platform == "linux":  # elsewhere the driver is part of the system and cannot be hidden
        count = "import scrygpu; print(len(scrygpu.devices()))"
        assert run_python("-c", count, cwd=tmp_path, **NO_DRIVER).strip() == "0"
    output = run_python(EXAMPLES / "quickstart.py", cwd=tmp_path, **NO_DRIVER)
    assert_quickstart_ran_on("cpu", output)


@pytest.mark.slow
def test_quickstart_moves_to_the_gpu_with_one_variable(tmp_path):
    output = run_python(EXAMPLES / "quickstart.py", cwd=tmp_path, SCRYGPU_DEVICE="gpu")
    assert_quickstart_ran_on("gpu", output)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.slow
def test_boosted_trees_stop_early_and_recover_the_rule(device, tmp_path):
    output = run_python(EXAMPLES / "boosted_trees.py", cwd=tmp_path, SCRYGPU_DEVICE=device)
    assert int(re.search(rf"after (\d+) of 500 trees, fitted on: {device}", output)[1]) < 500
    found, true = np.array(re.findall(r"(-?\d+) +(-?\d+)$", output, re.MULTILINE), float).T
    assert len(true) == 8
    assert np.abs(found - true).max() < 40


def test_the_forest_finds_what_drives_the_claims(capsys):
    _, output = run_here("random_forest", "cpu", capsys)
    assert float(re.search(r"test R2: (\S+)", output)[1]) > 0.8
    assert float(re.search(r"insured value +(0\S+)", output)[1]) > 0.7
    assert float(re.search(r"house number +(0\S+)", output)[1]) < 0.03


def run_here(name, device, capsys):
    """Return the example's names and its output."""
    with scrygpu.config_context(device=device, strict=True):
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    return names, capsys.readouterr().out


def test_convolution_features_find_what_raw_values_hide(device, capsys):
    names, output = run_here("time_series_features", device, capsys)
    raw, convolved = map(float, re.findall(r"Accuracy on .*: (\S+)", output))
    assert raw < 0.5
    assert convolved > 0.95
    counts = re.search(rf"ran on the {device}: (\d+) dispatches in all, (\d+) readbacks", output)
    assert (int(counts[1]) > 0, int(counts[2])) == ((True, 2) if device == "gpu" else (False, 0))

    X = np.random.default_rng(1).normal(size=(3, 50))
    transformer = clone(names["RandomConvolutions"](4, (3,), random_state=0, device=device))
    features = transformer.fit_transform(X)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(X, [(0, 0), (12, 12)]), 25, 1)
    found = windows[..., ::3] @ transformer.weights_[0, :, 0].T + transformer.biases_[0]
    np.testing.assert_allclose(features, np.hstack([found.max(1), (found > 0).mean(1)]), 1e-5)


def test_transformer_block_stays_on_its_device_and_matches_numpy(device, capsys):
    _, output = run_here("transformer_block", device, capsys)
    dispatches = int(re.search(rf"ran on the {device}: (\d+) dispatches, 0 submits", output)[1])
    assert (dispatches > 0) == (device == "gpu")
    assert "Bytes uploaded: 0, downloaded: 0\n" in output
    if device == "gpu":
        assert f"Reading the result: 1 submits, {4 * 2 * 70 * 128} bytes" in output
    assert float(re.search(r"from NumPy: (\S+)", output)[1]) < 2e-5
