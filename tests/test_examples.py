"""Every example runs as a user would run it, with the machine's drivers and with none."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"

# These send the Vulkan and EGL loaders to look for their drivers in a file that is not there.
NO_DRIVER = dict.fromkeys(
    ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"], "/no/driver.json"
)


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


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_example_prints_its_result_and_leaves_no_files(example, tmp_path):
    assert run_python(example, cwd=tmp_path).strip()
    assert not list(tmp_path.iterdir())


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
