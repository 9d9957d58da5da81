"""The forward pass over some rows of a table, for models that are on its device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scrygpu._algorithms.mlp.network import Network, chunk_rows
from scrygpu._algorithms.mlp.table import Table
from scrygpu._runtime.memory import spans
from scrygpu._runtime.program import DeviceArray, HostArray, Program


def padded_rows(rows: Sequence[HostArray | None]) -> HostArray:
    """Stack each model's row numbers, filling the shorter lists up with row zero."""
    lists = [np.zeros(0, np.intp) if own is None else own for own in rows]
    stacked = np.zeros((len(lists), max(map(len, lists))), np.intp)
    for model, own in enumerate(lists):
        stacked[model, : len(own)] = own
    return stacked


class Validation:
    """Reads its rows, (models, count), from the table, so held-out rows go up only once."""

    def __init__(self, table: Table, source: Network, rows: HostArray) -> None:
        """``source`` lends its parameters, and its working memory if that is large enough."""
        architecture = source.architecture
        device, (models, count) = table.device, rows.shape
        self._table, self._held = table, rows
        self._piece = count if table.resident else min(count, table.window // models)
        self._rows = device.zeros((models, self._piece), np.intp)
        self._raw = device.empty((models, self._piece, architecture.widths[-1]), table.dtype)
        self._rows_are_stored = False

        chunk = max(1, chunk_rows(device, architecture, models * self._piece) // models)
        chunk = min(chunk, table.most_picked)
        network = source if chunk <= source.capacity else source.with_capacity(chunk)
        self._forward = Program(device)
        spare: dict[str, Any] = {}
        for part in spans(self._piece, chunk):
            x = table.pick(self._forward, self._rows[:, part], spare)
            network.forward(self._forward, x, self._raw[:, part])

    def outputs(self, *along_with: DeviceArray) -> list[HostArray]:
        """Return the raw outputs, then any other arrays, which share their readback."""
        pieces = []
        for part in spans(self._held.shape[1], self._piece):
            self._run(part)
            raw, *others = self._table.device.read(self._raw, *along_with)
            pieces.append(raw[:, : part.stop - part.start])
        return [np.concatenate(pieces, axis=1), *others]

    def outputs_on_device(self) -> DeviceArray:
        """Return the raw outputs where they are. The table must be resident."""
        assert self._table.resident
        self._run(slice(0, self._piece))
        return self._raw

    def _run(self, part: slice) -> None:
        if not self._rows_are_stored:
            rows = np.zeros(self._rows.shape, np.intp)
            rows[:, : part.stop - part.start] = self._table.stage(self._held[:, part])
            self._table.device.write(self._rows, rows)
            self._rows_are_stored = self._table.resident
        self._forward.run()
