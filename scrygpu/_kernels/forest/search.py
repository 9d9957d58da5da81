"""Finds the best splits of many nodes at once, and orders each node's rows by its split.

There is no NumPy form: the CPU has a compiled grower, which these kernels are tested against.
"""

from collections.abc import Hashable

import numpy as np

from scrygpu._kernels.forest.records import (
    RUN,
    SCAN_BLOCK,
    SMALL_NODE,
    SPLIT,
    TILE_RUNS,
    Data,
    Scratch,
    Task,
)
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.memory import ceil_div, spans
from scrygpu._runtime.program import HostArray, Program
from scrygpu._runtime.shaders import shader
from scrygpu._runtime.tensor import Tensor

# One thread goes through a node's lines, and Mesa 22 bounds its loop.
_MOST_LINES = 4096
# Merits this many float32 steps apart are tied. It covers the rounding of one division, or of logs.
_TIE, _LOGARITHMIC_TIE = 6, 32


def step_costs(task: Task) -> dict[str, Cost]:
    """Each kernel's work on one run. Scattered accesses count as whole sectors."""
    channels, gathered = task.channels, 32 * RUN
    return {
        "prepare": Cost(800 * task.outputs, gathered + 100 * task.outputs),
        "gather": Cost(300, gathered + 128),
        "cut": Cost(300, gathered + 64),
        "sort_small": Cost(RUN * SMALL_NODE, 128),
        "sort_large": Cost(50 * RUN, 128),
        "scan": Cost(60, 16),
        "sum": Cost(300 + 50 * channels, gathered + 8 * channels),
        "score": Cost((800 if task.logarithmic else 300) * channels, gathered + 16 * channels),
        "pick": Cost(20, 16),
        "choose": Cost(50, 64),
        "partition": Cost(100, gathered + 96),
    }


def search(
    program: Program,
    task: Task,
    data: Data,
    scratch: Scratch,
    lists: tuple[Tensor, Tensor],
    nodes: HostArray,
    draws: int,
) -> Tensor:
    """Record the search of ``draws`` features of each node, and return the nodes' splits.

    ``lists`` are the rows and weights, of which each node has a stretch. The nodes must be all
    small or all large, and fit ``scratch``. Their first runs and tiles are filled in here.
    """
    runs = (nodes["count"] + (RUN - 1)) // RUN
    tiles = (runs + (TILE_RUNS - 1)) // TILE_RUNS
    nodes["first_run"], nodes["first_tile"] = np.cumsum(runs) - runs, np.cumsum(tiles) - tiles
    splits = program.gpu.zeros((len(nodes) * SPLIT.itemsize // 4,), np.int32)
    tensors = scratch._asdict() | {"table": data.table, "targets": data.targets, "splits": splits}
    tensors |= {"rows": lists[0], "weights": lists[1]}
    tensors["nodes"] = program.gpu.put(nodes.view(np.int32))
    steps = _Steps(program, task, tensors, len(nodes), int(runs.sum()), int(tiles.sum()))

    steps.record("prepare", steps.runs, steps.runs, {"measures": True})
    at_once = min(scratch.entries // steps.runs, _MOST_LINES) // task.sides * task.sides
    for lines in spans(draws * task.sides, at_once):
        steps.search_lines(data, lines, is_small=nodes["count"][0] <= SMALL_NODE)
    return splits


class _Steps:
    """Records the dispatches of one search, which share most of their arguments."""

    def __init__(
        self,
        program: Program,
        task: Task,
        tensors: dict[str, Tensor],
        nodes: int,
        runs: int,
        tiles: int,
    ) -> None:
        self.program, self.task, self.tensors = program, task, tensors
        self.nodes, self.runs, self.tiles = nodes, runs, tiles
        self.costs = step_costs(task)
        self.params = task._asdict() | {
            "node_count": nodes,
            "runs": runs,
            "tiles": tiles,
            "classes": max(task.classes, 1),
            "regresses": not task.classes,
            "centres": not (task.classes or task.logarithmic),
            "tie": _LOGARITHMIC_TIE if task.logarithmic else _TIE,
        }

    def record(
        self,
        name: str,
        threads: int,
        work: int,
        variant: dict[str, Hashable] | None = None,
        **params: int,
    ) -> None:
        code = shader(f"forest_{name}", **(variant or {}))
        self.program.dispatch(
            code,
            {binding.name: self.tensors[binding.name] for binding in code.bindings},
            ceil_div(threads, 256),
            self.costs[name] * work + Cost(dispatches=1),
            **self.params | params,
        )

    def search_lines(self, data: Data, own: slice, *, is_small: bool) -> None:
        lines = own.stop - own.start
        entries = lines * self.runs
        self.params |= {"lines": lines, "first_line": own.start}
        for features, ranks in data.shards:
            self.tensors["ranks"] = ranks
            shard = {"first_feature": features.start, "own_features": len(features)}
            self.record("gather", entries, entries, None, **shard)
        if self.task.is_random:
            self.record("cut", entries, entries, {"reads_segments": True})
        if is_small:
            self.tensors["sorted"] = self.tensors["other_items"]
            self.record("sort_small", 2 * entries, entries)
            self._swap_items()
        else:
            self._radix_sort(lines)

        self.record("sum", entries, entries, {"reads_segments": True})
        # The entry after the last gives the last segment's total.
        self._scan(self.task.channels * entries + 1)
        self.tensors["candidates"] = self.tensors["other_items"]
        self.record("score", entries, entries, {"logarithmic": self.task.logarithmic})
        self.record("pick", entries, entries)
        self.record("choose", self.nodes, self.nodes * lines, {"reads_segments": True})
        self.record("partition", RUN * self.runs, self.runs)

    def _radix_sort(self, lines: int) -> None:
        (passes, bits), tiles, entries = self.task.digits, lines * self.tiles, lines * self.runs
        for done in range(passes):
            self.params |= {"shift": done * bits, "digits": 1 << bits, "blocks": 0}
            self.tensors["sorted"] = self.tensors["other_items"]
            self.record("sort_large", 256 * tiles, entries // 4, {"moves": False})
            self._scan(tiles << bits)
            self.record("sort_large", 256 * tiles, entries, {"moves": True})
            self._swap_items()

    def _swap_items(self) -> None:
        own = self.tensors
        own["items"], own["other_items"] = own["other_items"], own["items"]

    def _scan(self, length: int) -> None:
        """The blocks' totals go after the entries, where lib/forest_prefix.wgsl finds them."""
        blocks = ceil_div(length, SCAN_BLOCK)
        end = length + blocks
        self.params["blocks"] = length
        self.record(
            "scan", 256 * blocks, length, start=0, end=length, span=SCAN_BLOCK, totals=length
        )
        self.record("scan", 256, blocks, start=length, end=end, span=blocks, totals=end)
