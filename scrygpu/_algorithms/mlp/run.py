"""One model's part in a stochastic fit, as plain data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scrygpu._algorithms.mlp.optimizer import Optimizer
from scrygpu._algorithms.mlp.problem import Problem
from scrygpu._runtime.program import HostArray


class Samples(NamedTuple):
    """Where a run's data lies in the table that it trains from."""

    first: int = 0
    """The number of its first sample."""
    filler: int = 0
    """A sample of no weight, which pads its minibatches to the length of the others'."""
    held_rows: HostArray | None = None
    """The rows that early stopping watches, unless they have a table of their own."""


@dataclass(eq=False)
class Run:
    """What a trainer needs of a model. The caller sets the last three fields between epochs."""

    parameters: list[HostArray]
    """The weights to start from."""
    optimizer: Optimizer
    order: HostArray
    """The training rows, which ``shuffler`` permutes once an epoch as scikit-learn does."""
    shuffler: np.random.RandomState | None
    batch_size: int
    rows_seen: int
    """Counted over the model's life."""
    dropout: tuple[float, ...]
    dropout_seed: int
    samples: Samples
    validation: Problem | None
    """A validation set that needs a table of its own."""
    numpy_epochs: float = math.inf
    """How many more epochs the CPU takes in NumPy, before it changes to compiled steps."""
    active: bool = True
    is_best: bool = False
    """Asks the trainer to keep the current weights, which it does before they next change."""
    improved: bool = False
    """Whether any epoch has been the best, so that the run ends with that epoch's weights."""


class Epoch(NamedTuple):
    """What one epoch came to for one run."""

    run: Run
    loss: float | None
    """None if no minibatch had any weight."""
    outputs: HostArray | None
    """The raw outputs on its validation rows, perhaps followed by padding."""
    weights: Callable[[], list[HostArray]]
    """Reads the current parameters back."""
