"""Holds the machine code that Mesa's compilers make of the variants that public calls choose."""

import functools

import pytest

from benchmarks import isa
from benchmarks.isa.calls import ELEMENTWISE, PRODUCTS, REDUCTIONS, TILED
from benchmarks.isa.variants import record

# Recording needs an adapter, which poses as each GPU's kind.
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gpu")]

LARGE_PRODUCTS = {"matmul-nn", "matmul-nt", "matmul-tn", "matmul-tt", "linear"}


def variants(gpu):
    return record(isa.GPUS[gpu].kind, isa.GPUS[gpu].backend)


@functools.cache
def compiled(gpu):
    return isa.measure(gpu, {variant.name: variant.source for variant in variants(gpu)})


@pytest.fixture(scope="module")
def navi21():
    """For each call, the counts of the variants that do its work, by name."""
    calls = {}
    for variant in variants("navi21"):
        if variant.is_main:
            calls.setdefault(variant.call, {})[variant.name] = compiled("navi21")[variant.name]
    return calls


def moves_vectors(widths):
    """Whether there is a 128-bit path. Narrower accesses beside it may move as much."""
    return widths[128] > 0 and 2 * 128 * widths[128] >= sum(b * n for b, n in widths.items())


@pytest.mark.parametrize("call", TILED)
def test_half_of_the_fmas_issue_while_a_load_is_in_flight(navi21, call):
    found = {name: (counts.overlap, counts.fma) for name, counts in navi21[call].items()}
    assert all(2 * overlap >= fma > 0 for overlap, fma in found.values()), found


def test_fmas_are_four_fifths_of_the_large_tile(navi21):
    every = {name: counts for call in TILED for name, counts in navi21[call].items()}
    # Only a thread with 8 x 8 sums gets 16 FMAs from each read of workgroup memory.
    shares = {name: c.fma_percent for name, c in every.items() if c.fma >= 16 * c.lds_rd}
    assert shares.keys() >= LARGE_PRODUCTS
    assert {name: share for name, share in shares.items() if share < 80} == {}


@pytest.mark.parametrize("call", [*PRODUCTS, *ELEMENTWISE])
def test_stores_move_128_bits(navi21, call):
    found = {name: counts.stores for name, counts in navi21[call].items()}
    assert all(map(moves_vectors, found.values())), found


@pytest.mark.parametrize("call", [*ELEMENTWISE, *REDUCTIONS])
def test_loads_move_128_bits(navi21, call):
    # A reduction's later passes read only its partial results.
    widths = navi21[call][call].all_loads
    assert moves_vectors(widths)


@pytest.mark.parametrize("gpu_name", ["navi21", "renoir", "apple"])
def test_no_default_variant_spills(gpu_name, pytestconfig):
    found = compiled(gpu_name)
    if (folder := pytestconfig.option.dump_shaders) and gpu_name != "renoir":
        found = found | isa.measure(gpu_name, dumped_defaults(folder))
    assert {name: counts.spills for name, counts in found.items() if counts.spills} == {}


def dumped_defaults(folder):
    """What earlier tests left in the folder of --dump-shaders, but for the tiled core.

    Its variants there may be candidates of `tune`, or the defaults of another kind of adapter.
    """
    tiled = {call.kernel for call in TILED.values()}
    files = (file for file in folder.glob("*.wgsl") if file.name.partition(".")[0] not in tiled)
    return {file.name: file.read_text(encoding="utf-8") for file in files}
