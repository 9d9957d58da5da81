"""Runs unchanged scikit-learn programs, under the launcher and without it."""

import json
import os
import subprocess
import sys
import textwrap

LAUNCHER = [sys.executable, "-m", "scrygpu.accel"]
PRELUDE = """
import json
import numpy as np
rng = np.random.RandomState(7)
y = np.arange(90) % 3
X = rng.randn(90, 4) + 2.0 * np.eye(3, 4)[y]
def report(value):
    print(json.dumps(value, default=lambda a: a.tolist()))
"""


def launch(command, folder, device="cpu"):
    """Return the last line that a command prints, read as JSON."""
    env = os.environ | {"SCRYGPU_DEVICE": device}
    done = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout.splitlines()[-1])


def run_program(folder, device, source, *arguments, launcher=LAUNCHER):
    """Run a program that has X and y, and return what it reports."""
    (folder / "job.py").write_text(PRELUDE + textwrap.dedent(source))
    return launch([*launcher, "job.py", *arguments], folder, device)
