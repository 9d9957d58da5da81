"""Whole programs that know only scikit-learn, run as they are and under ``scrygpu.accel``.

Each run is a new process, so its time includes Python's start and all imports.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import FashionMNIST
from benchmarks.job import Contender, Job, Settings, Trial

FOLDER = Path(__file__).parents[1] / "programs"
# Forests and t-SNE draw other numbers, which move a score as another seed does.
SAME_SCORES, FEW_ROWS = 0.01, 0.2


@dataclass(frozen=True)
class MixedTable:
    """Sixteen numeric columns, four of them with gaps, and four of strings."""

    rows: int

    def __str__(self) -> str:
        return f"a synthetic table of numbers, gaps and categories, {self.rows:,} x 20"

    def frame(self) -> Any:
        import pandas as pd

        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.rows, 16)) + rng.standard_normal((self.rows, 1)) / 2
        y = 2 * x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + np.sign(x[:, 4]) + x[:, 15] / 2
        x[:, 12:][rng.random((self.rows, 4)) < 0.05] = np.nan
        frame = pd.DataFrame(x * 10.0 ** rng.integers(4, size=16)).add_prefix("number ")
        for levels in (2, 4, 8, 12):
            codes = rng.integers(levels, size=self.rows)
            frame[f"kind {levels}"] = [f"level {code}" for code in codes]
            y += rng.standard_normal(levels)[codes] / 2
        return frame.assign(y=(y + rng.standard_normal(self.rows)) / 3)


def jobs(settings: Settings) -> Iterator[Job]:
    shrink = 40 if settings.quick else 1
    images = partial(FashionMNIST, settings.fashion_mnist, dtype="float64")
    programs: dict[str, FashionMNIST | MixedTable] = {"classifiers": images(10_000 // shrink)}
    if not settings.quick:
        programs["map_and_cluster"] = images(15_000)
        if importlib.util.find_spec("pandas"):
            programs["regression"] = MixedTable(15_000)
    close = FEW_ROWS if settings.quick else SAME_SCORES
    for name, data in programs.items():
        devices = {"scrygpu.accel, CPU": "cpu"}
        if settings.gpu and not settings.software:
            devices["scrygpu.accel, auto"] = "auto"
        run = partial(_running, name, data)
        contenders = [Contender(label, partial(run, own), close) for label, own in devices.items()]
        yield Job(
            name.replace("_", "-"),
            f"benchmarks/programs/{name}.py on {data}",
            [Contender("scikit-learn", partial(run, None), close), *contenders],
            repeats=1,
            error=_largest_difference,
            on_request=True,
        )


def _largest_difference(scores: NDArray[Any], expected: NDArray[Any]) -> float:
    return float(np.abs(scores - expected).max())


def _running(name: str, data: FashionMNIST | MixedTable, device: str | None) -> Trial:
    folder = tempfile.TemporaryDirectory()
    if isinstance(data, MixedTable):
        data.frame().to_csv(path := Path(folder.name, "table.csv"), index=False)
    else:
        X, y = data.load()
        np.savez(path := Path(folder.name, "images.npz"), X=X, y=y)
    launcher = ["-m", "scrygpu.accel"] if device else []
    command = [sys.executable, "-W", "ignore", *launcher, FOLDER / f"{name}.py", path]
    env = os.environ | {"SCRYGPU_DEVICE": device or "cpu"}
    return Trial(
        lambda: subprocess.check_output(command, text=True, env=env, cwd=folder.name),
        lambda output: [float(line.rpartition(": ")[2]) for line in output.splitlines()],
    )
