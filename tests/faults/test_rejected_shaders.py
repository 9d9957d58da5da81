"""A driver that rejects any one kernel of any estimator, search or op, at its start or later."""

import contextlib
import copy
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from fault_support import CARRYING_STATE, mlp
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import scrygpu as sg
from estimator_cases import ESTIMATORS, Case, Data, answer, assert_close, summary
from scrygpu import ops
from scrygpu._dispatch import execute
from scrygpu._dispatch import vetting as _vetting
from scrygpu._kernels.families import family_of
from scrygpu._runtime import adapters
from scrygpu._runtime.config import THRESHOLD_NAMES
from scrygpu._runtime.driver import Driver
from scrygpu._runtime.errors import ShaderError

sys.path.append(str(Path(__file__).parents[1] / "ops"))
import array_cases
import network_cases
from op_harness import as_strided_view

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Scoring failed"
)

DATA = Data.of(300)
FITS = ESTIMATORS | CARRYING_STATE
FITS["MLP with options"] = Case(lambda: mlp(dropout=0.1, normalization="layer"))
# The first case of each op.
OPS = {case.op: case for case in [*array_cases.CASES, *network_cases.CASES][::-1]}


@pytest.fixture(autouse=True)
def card(gpu, records_folder, monkeypatch):
    """The open device poses as hardware, and "auto" gives it every job."""
    card = replace(gpu.adapter, kind="integrated")
    monkeypatch.setattr(adapters, "_found", [(card, adapters.native_adapter(gpu.adapter))])
    monkeypatch.setattr(gpu, "adapter", card)
    monkeypatch.setattr(gpu, "on_rejection", None)
    _vetting.remember(card, _vetting.PASSED)
    with sg.config_context(thresholds=dict.fromkeys(THRESHOLD_NAMES, 0)), np.errstate(all="ignore"):
        yield card


@contextlib.contextmanager
def rejecting(kernel=None, after=0):
    """Reject a kernel from its given use on, as if that one took a new variant. Yields the uses."""
    prepare, used = Driver.prepare, []

    def spoiled(driver, code, *args):
        if code.name == kernel and used.count(kernel) >= after:
            raise ShaderError(f"The driver rejected the shader {kernel!r}.", kernel)
        used.append(code.name)
        return prepare(driver, code, *args)

    _vetting.remember(sg.devices()[0], _vetting.PASSED)
    with mock.patch.object(Driver, "prepare", spoiled):
        yield used


def check_every_rejection(call, check):
    """Each kernel's first and last use, under "auto" and "gpu". Returns the kernels."""
    for device in ("auto", "gpu"):
        with sg.config_context(device=device):
            with (
                rejecting() as used,
                mock.patch.object(execute, "_run", wraps=execute._run) as ran,
            ):
                call()
            needs = [run.args[0].needs for run in ran.mock_calls]
            assert set(map(family_of, used)) <= {"elementwise"}.union(*needs)
            for fault in sorted({(k, after) for k in used for after in (0, used.count(k) - 1)}):
                with rejecting(*fault), pytest.warns(sg.FallbackWarning, match="rejected"):
                    result = call()
                check(result)
                strict = sg.config_context(strict=True)
                with rejecting(*fault), strict, pytest.raises(sg.DeviceError, match="strict=True"):
                    call()
    return used


def check_estimator(call):
    with sg.config_context(device="cpu"):
        on_cpu = call()
    assert check_every_rejection(call, lambda found: assert_close(found, on_cpu, "the result"))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "Ridge")) for name in FITS]
)
def test_a_fit_and_its_answer(name):
    case = FITS[name]
    with sg.config_context(device="cpu"):
        earlier = case.fitted(Data.of(250, seed=1))

    def call():
        model = case.fit(copy.deepcopy(earlier), DATA)
        return np.r_[answer(model, DATA.X), summary(model, DATA.X)]

    check_estimator(call)


OTHER_CALLS = {
    "radius": lambda X: sg.NearestNeighbors(radius=5).fit(X).radius_neighbors_graph(X).toarray(),
    "many neighbours": lambda X: sg.NearestNeighbors().fit(Data.of(4000).X).kneighbors(X)[0],
    "KMeans.predict": lambda X: ESTIMATORS["KMeans"].fitted(DATA).predict(X),
    "pairwise_distances": sg.pairwise_distances,
    "silhouettes": lambda X: sg.silhouette_samples(X, DATA.labels),
    "sparse MLP": lambda X: mlp().fit(csr_array(X), DATA.labels).predict_proba(csr_array(X)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER_CALLS)
def test_other_calls(name):
    check_estimator(lambda: OTHER_CALLS[name](DATA.X))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "matmul")) for name in OPS]
)
def test_an_op_on_numpy_operands_and_on_arrays(name):
    case = OPS[name]

    def resident():
        results = case.run(lambda x: as_strided_view(x, "gpu"))
        assert all(x.device == "gpu" for x in (results if type(results) is tuple else [results]))
        return results

    assert check_every_rejection(lambda: case.run(np.copy), case.check)
    check_every_rejection(resident, case.check)


def test_every_op_has_a_case():
    assert OPS.keys() == set(ops.__all__)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int8, bool])
@pytest.mark.parametrize("key", [np.s_[1:, ::-2], np.s_[2, 3, ...], np.s_[:0]], ids=str)
def test_views_are_read_and_written_with_no_shader(dtype, key):
    values = (np.arange(35).reshape(5, 7) % 4).astype(dtype)
    x = sg.to_device(values)
    with rejecting("elementwise"), warnings.catch_warnings(), sg.profile() as p:
        warnings.simplefilter("ignore", sg.FallbackWarning)
        assert_array_equal(x[key].numpy(), values[key])
        x[key] = values[key] = values[key] == 0
    assert_array_equal(x.numpy(), values)
    assert p.dispatches == 0


def test_a_write_that_is_half_done_is_not_repeated(gpu, monkeypatch):
    x = sg.to_device(np.zeros(4096, np.float32))
    monkeypatch.setattr(gpu, "max_elements", 2048)
    with rejecting("elementwise", after=1), pytest.raises(sg.DeviceError, match="written already"):
        x += 1
    assert x.numpy().max() == 1
