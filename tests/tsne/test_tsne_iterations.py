"""Each kind of t-SNE iteration, and the affinities, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.stats import entropy
from sklearn.manifold._t_sne import _kl_divergence_bh
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits
from tsne_support import groups, similarities, sklearn_affinities

import scrygpu
from scrygpu._algorithms.neighbors.ranking import Neighbours
from scrygpu._algorithms.tsne.affinities import affinities_of, conditional_probabilities
from scrygpu._algorithms.tsne.compiled import CompiledOptimizer
from scrygpu._algorithms.tsne.dense import DenseOptimizer
from scrygpu._algorithms.tsne.gpu import GpuOptimizer
from scrygpu._kernels.tsne import forces
from scrygpu._kernels.tsne.forces import Step
from scrygpu._kernels.tsne.tree import curve_table
from scrygpu._runtime.errors import Unsupported

# Compiling the loops takes longer than the quick suite can spare.
COMPILED, TILES, TREE = (
    pytest.param(kind, marks=pytest.mark.slow) for kind in ("compiled", "tiles", "tree")
)


@pytest.fixture
def make(kind, request):
    def make(joint, start):
        if kind in ("dense", "compiled"):
            return (DenseOptimizer if kind == "dense" else CompiledOptimizer)(joint, start)
        gpu = request.getfixturevalue("gpu")
        optimizer = GpuOptimizer(gpu, joint, start, exact=kind == "tiles")
        optimizer.restart()
        return optimizer

    return make


def problem(rows, components):
    """Clumps of several sizes, with copies and an outlier, and affinities of uneven rows."""
    rng = np.random.default_rng(rows)
    clump = rng.integers(5, size=rows)
    start = rng.standard_normal((rows, components)) * (1 + clump[:, None])
    start += 20 * rng.standard_normal((5, components))[clump]
    start[rows // 2 : rows // 2 + rows // 10] = start[0]
    start[-1] += 300
    half = np.triu(rng.random((rows, rows)) * (rng.random((rows, rows)) < 20 / rows), 1)
    half[0, 1:] = 0.1
    return csr_array((half + half.T) / (2 * half.sum()), dtype=np.float32), start.astype("f4")


def gradient_of(joint, Y, exaggeration=1.0):
    q, Y = similarities(Y), Y.astype(float)
    weights = (exaggeration * joint.toarray() - q / q.sum()) * q
    return (3 if Y.shape[1] == 3 else 4) * (weights.sum(axis=1)[:, None] * Y - weights @ Y)


@pytest.mark.parametrize("kind", ["dense", COMPILED, TILES, TREE])
@pytest.mark.parametrize(("rows", "components"), [(3, 2), (17, 1), (256, 3), (257, 2), (1100, 3)])
def test_iterations_at_angle_zero_follow_the_definition(make, rows, components, monkeypatch):
    monkeypatch.setattr(forces, "_ENTRIES_PER_SHARD", 3000)
    joint, start = problem(rows, components)
    optimizer, Y, velocity, gains = make(joint, start), start.astype(float), 0, 1
    for _ in range(3):
        gradient, q = gradient_of(joint, Y, 4), similarities(Y)
        gains = np.where(velocity * gradient < 0, gains + 0.2, gains * 0.8)
        velocity = 0.5 * velocity - 0.1 * rows * gains * gradient
        Y = Y + velocity
    sums = optimizer.advance(Step(4.0, 0.5, 0.1 * rows, 0.0), 3)
    assert_allclose(optimizer.read(), Y, rtol=1e-6, atol=1e-4)
    logs = (joint.toarray() * np.log(q + np.eye(rows))).sum()
    assert_allclose(sums, [logs, q.sum(), np.square(gains * gradient).sum()], rtol=1e-4)


@pytest.mark.parametrize("kind", [COMPILED, TREE])
@pytest.mark.parametrize("components", [2, 3])
@pytest.mark.parametrize("angle", [0.3, 0.5])
def test_a_tree_errs_about_as_much_as_scikit_learns(make, components, angle):
    joint, start = problem(1500, components)
    start += np.random.default_rng(0).normal(0, 0.3, start.shape)  # it leaves copies out
    optimizer, right = make(joint, start), gradient_of(joint, start)
    optimizer.advance(Step(1.0, 0.0, 1e6, angle), 1)
    ours = (start - optimizer.read()) / 0.8e6
    theirs = _kl_divergence_bh(start.ravel(), joint, components - 1, *start.shape, angle)[1]
    assert np.linalg.norm(ours - right) <= 1.5 * np.linalg.norm(theirs - right.ravel())


@pytest.mark.slow
@pytest.mark.parametrize(("components", "spread"), [(2, 50.0), (3, 20.0), (2, 1e-4), (2, 0.0)])
def test_no_walk_is_twice_as_long_as_estimated(gpu, components, spread, monkeypatch):
    rows = 70_000  # three passes fill its tree
    monkeypatch.setattr(forces, "LONGEST_WALK", int(2 * forces.walk_length(rows, components, 1.0)))
    start = spread * np.random.default_rng(0).random((rows, components), np.float32)
    optimizer = GpuOptimizer(gpu, csr_array((rows, rows), dtype="f4"), start, exact=False)
    found = optimizer.advance(Step(1.0, 0.0, 0.0, 1.0), 1).normaliser
    sample = similarities(start[:2000]).sum() / (2000 * 1999)
    assert found / (rows * (rows - 1)) == pytest.approx(sample, rel=0.06)


@pytest.mark.parametrize("kind", [TREE])
def test_a_walk_that_is_cut_short_is_reported(make, monkeypatch):
    monkeypatch.setattr(forces, "LONGEST_WALK", 100)
    with pytest.raises(Unsupported, match="raise angle"):
        make(*problem(300, 2)).advance(Step(1.0, 0.5, 1.0, 0.0), 2)


@pytest.mark.parametrize("kind", [TILES, TREE])
def test_a_gpu_reads_back_once_for_many_iterations_and_repeats_its_bits(make):
    maps = []
    for _ in range(2):
        optimizer = make(*problem(600, 2))
        with scrygpu.profile() as p:
            optimizer.advance(Step(4.0, 0.5, 50.0, 0.5), 10)
        assert (p.readbacks, p.bytes_uploaded) == (1, 0)
        assert p.dispatches >= 30
        maps.append(optimizer.read())
    assert_array_equal(*maps)


@pytest.mark.parametrize("kind", [COMPILED])
@pytest.mark.parametrize("components", [2, 3])
def test_threads_change_no_bit(make, components):
    results = []
    for threads in (1, 3):
        optimizer = make(*problem(1500, components))
        with threadpool_limits(threads):
            results.append((optimizer.advance(Step(4.0, 0.5, 99.0, 0.5), 40), optimizer.read()))
    assert results[0][0] == results[1][0]
    assert_array_equal(results[0][1], results[1][1])


@pytest.mark.parametrize("axes", [2, 3])
def test_the_curve_steps_from_each_cell_to_an_adjacent_one(axes):
    table, cells = curve_table(axes), np.indices([16] * axes).reshape(axes, -1).T
    state = keys = np.zeros(len(cells), int)
    for bit in (3, 2, 1, 0):
        state = table[state & ~7 | (cells >> bit & 1) @ (1 << np.arange(axes))]
        keys = keys << axes | state & 7
    assert_array_equal(np.sort(keys), np.arange(len(cells)))
    assert_array_equal(np.abs(np.diff(cells[keys.argsort()], axis=0)).sum(axis=1), 1)


@pytest.mark.parametrize(("rows", "perplexity"), [(200, 30), (200, 3), (12, 10.5), (12, 11.5)])
def test_affinities_are_scikit_learns(rows, perplexity):
    X, k = groups(rows)[0], min(rows - 1, int(3 * perplexity + 1))
    found = affinities_of(
        Neighbours(*NearestNeighbors(n_neighbors=k).fit(X).kneighbors()), perplexity
    )
    want = sklearn_affinities(X, perplexity).toarray()
    assert_allclose(found.joint.toarray(), want, atol=2e-4 * want.max())
    assert found.entropy == pytest.approx(entropy(want.ravel()), abs=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-250, 1.0, 1e250])
def test_the_perplexity_is_met_at_any_scale_or_else_its_limit(scale):
    line = np.arange(1.0, 10)
    solvable = [line, 1e9 + line, [*line[:-1], 1e50], [0, 0, *line[2:]], 1e5**line]
    solvable.append([*1e-30 * line[:4], *line[4:]])
    tied = [[0] * 9, [2] * 9, [0] * 4 + [1] * 5, [1] * 3 + [2] * 6]
    found, _ = conditional_probabilities(scale * np.array(solvable + tied), 3.0)
    assert_allclose(np.exp(entropy(found, axis=1)), [3] * 6 + [9, 9, 4, 3], rtol=1e-5)
