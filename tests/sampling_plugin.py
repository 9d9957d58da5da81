"""A pytest option that runs a sample of each large grid of cases."""

import random
import re
from collections import defaultdict

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--sample-grids",
        action="store_true",
        help="of each test's grid of parameters, run enough cases to give every value a turn",
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.option.sample_grids:
        others = beyond_sample(items) | every_other_gpu_check(items)
        config.hook.pytest_deselected(items=list(others))
        items[:] = [item for item in items if item not in others]


def beyond_sample(items):
    """Return the cases that their tests' samples leave out."""
    grids = defaultdict(list)
    for item in items:
        grids[item.nodeid.partition("[")[0]].append(item)
    return set(items).difference(*map(sample, grids.values()))


def every_other_gpu_check(items):
    """Return half of scikit-learn's common checks on a GPU, so that estimators take turns."""
    by_check = defaultdict(list)
    for item in items:
        if item.name.startswith("test_common_check") and "device='gpu'" in item.name:
            by_check[re.search(r"-(check_\w+)", item.name)[1]].append(item)
    halves = (same[turn % 2 :: 2] for turn, same in enumerate(by_check.values()) if len(same) > 1)
    return {item for half in halves for item in half}


def sample(grid):
    """Yield cases in which each parameter's every value occurs. They are the same in every run."""
    seen = set()
    for item in random.Random(0).sample(grid, len(grid)):
        values = set(positions(item).items())
        if not values or values - seen:
            seen |= values
            yield item


def positions(item):
    """Return which of its values each parameter has, by identity, since they need not hash."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    return {name: id(value) for name, value in params.items()}
