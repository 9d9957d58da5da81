"""Which device gets a job, on machines with made-up adapters."""

import logging
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import scrygpu
import support
from scrygpu import ops
from scrygpu._dispatch import placement as _placement
from scrygpu._dispatch import vetting as _vetting
from scrygpu._dispatch.route import refusal
from scrygpu._kernels.products.matmul import matmul_cost
from scrygpu._runtime import adapters
from scrygpu._runtime.cost import Cost, Rates
from support import made_up_adapter as adapter
from support import place, run_python


def square_product(n, requested="auto", **options):
    cost = matmul_cost(1, n, n, n) + Cost(transfer_bytes=12 * n * n, readbacks=1)
    return place("matmul", cost, requested, **options)


@pytest.mark.parametrize(
    ("kind", "is_open", "n", "on_gpu"),
    [
        ("discrete", True, 128, False),
        ("discrete", True, 2048, True),
        ("discrete", False, 2048, False),
        ("discrete", False, 10_000, True),
        ("integrated", True, 1024, False),
        ("integrated", True, 8192, True),
        ("software", True, 50_000, False),
    ],
)
def test_auto_weighs_size_transfers_and_start_up(machine, kind, is_open, n, on_gpu):
    machine(kind, is_open=is_open)
    assert square_product(n).is_gpu == on_gpu


@pytest.mark.parametrize(("memory_bytes", "gpu_wins"), [(20e9, "neither"), (2e9, "no host work")])
def test_estimates_in_seconds_follow_the_measured_cpu(machine, memory_bytes, gpu_wins):
    machine("discrete", is_open=True, cpu=Rates(150e9, memory_bytes, 5e-6))
    for name, host_seconds in [("no host work", 0.0), ("as much host work", 1.0)]:
        cost = Cost(flops=3e12, host_seconds=host_seconds)
        assert place("neighbors", cost, on_cpu=Cost(host_seconds=1.0)).is_gpu == (name == gpu_wins)


@pytest.mark.parametrize(
    ("backend", "compiled", "on_gpu"),
    [
        ("Vulkan", [], True),
        ("Metal", [], True),
        ("D3D12", [], False),
        ("D3D12", ["attention"], False),
        ("D3D12", ["matmul"], True),
    ],
)
def test_compiling_counts_by_backend_until_it_is_done(
    machine, monkeypatch, backend, compiled, on_gpu
):
    machine("discrete", backend, is_open=True)
    monkeypatch.setattr(_placement, "compiled_kernels", lambda _: compiled)
    assert square_product(4000).is_gpu == on_gpu


def test_a_device_knows_what_it_has_compiled(gpu):
    ops.negative(np.ones(3, np.float32), device="gpu")
    assert "elementwise" in _placement.compiled_kernels(gpu.adapter)


@pytest.mark.parametrize("backend", ["Vulkan", "D3D12"])
@pytest.mark.parametrize("family", ["mlp", "boosting", "forest", "logistic"])
def test_a_fit_that_drifts_goes_to_one_device_whatever_came_before(machine, family, backend):
    def choices(is_open, checked):
        card = machine("discrete", backend, is_open=is_open)
        if not checked:
            _vetting._verdicts[card] = None
        return [place(family, Cost(flops)).is_gpu for flops in np.geomspace(1e9, 1e14, 60)]

    with mock.patch.object(_vetting, "_brief_check", return_value=_vetting.PASSED):
        first = choices(is_open=False, checked=False)
    assert set(first) == {False, True}
    assert choices(is_open=True, checked=True) == first


def test_a_threshold_replaces_the_cost_model(machine):
    machine("discrete")
    with scrygpu.config_context(thresholds={"matmul": 2000}), scrygpu.profile() as p:
        assert [square_product(n).is_gpu for n in (9, 10)] == [False, True]
    assert "below the threshold of 2e+03" in p.decisions[0].reason


@pytest.mark.parametrize(
    "option", [{"refusal": refusal("no kernel")}, {"obstacle": lambda _: "no kernel"}]
)
def test_an_obstacle_warns_only_if_a_gpu_was_asked_for(machine, option, recwarn):
    machine("discrete", is_open=True)
    with scrygpu.profile() as p:
        assert not square_product(8192, **option).is_gpu
    assert p.decisions == [("matmul", "cpu", "no kernel")]
    assert not recwarn
    with scrygpu.config_context(device="gpu"), pytest.warns(scrygpu.FallbackWarning) as caught:
        assert not square_product(8192, **option).is_gpu
    assert caught[0].filename == support.__file__


def test_an_argument_beats_the_setting(machine):
    machine("software")
    with scrygpu.config_context(device="gpu"):
        assert square_product(1).is_gpu
        assert not square_product(1, "cpu").is_gpu


def test_a_missing_adapter_is_named(machine):
    machine("discrete")
    with pytest.raises(scrygpu.DeviceError, match=r"no adapter 'gpu:3'.*gpu:0 is discrete card"):
        square_product(1, "gpu:3")
    with pytest.warns(scrygpu.FallbackWarning, match="gpu:3"):
        assert not square_product(1, "gpu:3", fitted=True).is_gpu


def test_adapters_are_ranked_best_first():
    card = adapter("discrete")
    ranked = [
        card,
        replace(card, backend="D3D12"),
        adapter("integrated"),
        adapter("unknown", "OpenGL"),
    ]
    ranked.append(adapter("software"))
    assert sorted(ranked[3:] + ranked[2::-1], key=adapters._rank) == ranked


def test_decisions_are_logged_and_printed(caplog):
    with caplog.at_level(logging.INFO, "scrygpu"), scrygpu.profile() as p:
        for _ in range(3):
            ops.matmul(np.eye(2), np.eye(2), device="cpu")
    assert caplog.messages == ["matmul runs on the CPU: device='cpu' was asked for"] * 3
    assert str(p).splitlines()[1].split()[:2] == ["matmul", "3"]


@pytest.mark.slow
def test_small_jobs_and_the_cpu_never_import_wgpu_or_numba():
    code = """
        import sys, numpy as np, scrygpu
        a = np.ones((300, 300), np.float32)
        scrygpu.ops.matmul(a, a)
        assert "sklearn" not in sys.modules

        from benchmarks.estimators import ESTIMATORS
        X = np.random.default_rng(0).standard_normal((300, 10), np.float32)
        y = (X[:, 0] > 0).astype(int)
        for name, row in ESTIMATORS.items():
            model = row.make().fit(X, y)
            for method in ("predict", "predict_proba", "transform", "kneighbors"):
                for rows in (X, X[:1]) if hasattr(model, method) else ():
                    getattr(model, method)(rows)
            assert not {"wgpu", "numba"} & sys.modules.keys(), name
        scrygpu.pairwise_distances(X)
        with scrygpu.config_context(thresholds={"mlp": 0}):
            scrygpu.MLPRegressor(max_iter=2, device="cpu").fit(a, a[0]).predict(a)
        print("wgpu" in sys.modules)
    """
    assert run_python(code) == "False\n"
