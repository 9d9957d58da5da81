"""Every reason is short and says what to do, and every warning is shown once."""

import ast
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score

import scrygpu
from scrygpu._runtime import adapters, cards, tuning
from scrygpu._runtime.cost import Cost
from scrygpu._runtime.errors import warn
from support import made_up_adapter, place, run_python

LONGEST = 105
MESA = "usr/share/vulkan/icd.d/lvp_icd.json"
JARGON = re.compile(r"\b(bind|shard|chunk|kernel|variant|host|placement|fixed point)")
TAKERS = re.compile(
    "Unsupported|PrecisionLost|OutOfRange|note_float64_step|_refuse|refusal|no_gpu|Choice|warn"
)
GIVERS = re.compile(
    r"_?why_.*|_unsupported|.*_problem|_?obstacle|_no_gain|index_of|missing|stays_.*"
)
NAMES = re.compile(
    "(?i:reason)|slower|too_wide|index|SPARSE|OVERFLOW|NO_.*|_TOO_SMALL.*|_CANCELS|_SPARS.*|_PREDICTS_ON_CPU"
)


def reasons_in(path):
    """The sentences that a file gives as reasons, with eight characters for each value."""

    def sentences(node):
        if isinstance(node, ast.JoinedStr):
            yield "".join(
                v.value if isinstance(v, ast.Constant) else "12345678" for v in node.values
            )
        elif isinstance(node, ast.Constant):
            yield str(node.value)
        elif isinstance(node, ast.IfExp | ast.BoolOp | ast.Tuple | ast.NamedExpr | ast.keyword):
            for child in ast.iter_child_nodes(node):
                yield from sentences(child)

    values = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Call) and TAKERS.fullmatch(ast.unparse(node.func).split(".")[-1]):
            values += node.args + node.keywords
        elif isinstance(node, ast.FunctionDef) and GIVERS.fullmatch(node.name):
            values += [n.value for n in ast.walk(node) if isinstance(n, ast.Return)]
        elif isinstance(node, ast.Assign):
            name = ast.unparse(node.targets[0]).strip("()").split(", ")[-1]
            values += [node.value] if NAMES.fullmatch(name) else []
    return [text for value in values for text in sentences(value) if text.count(" ") > 3]


def test_every_reason_is_short_plain_and_has_advice():
    # Usage errors, and the warning about MLflow, are in no profile's column.
    paths = Path(scrygpu.__file__).parent.rglob("*.py")
    reasons = [
        # To the users of kernel machines, a kernel is no jargon.
        reason.replace("kernel", "Kernel") if path.parent.name == "svm" else reason
        for path in paths
        if path.stem not in ("_launch", "autolog")
        for reason in reasons_in(path)
    ]
    # In turn: scikit-learn's own words, the frame round a reason, and a call that is on the GPU.
    others = ("One or more of the test scores", "12345678 runs on the CPU: ", "the input is on ")
    reasons = [r for r in reasons if not r.startswith(others)]
    assert len(reasons) > 80
    assert not [r for r in reasons if len(r) > LONGEST or JARGON.search(r) or "; " not in r]


def test_a_search_warns_once_at_the_users_line(gpu):
    X, y = sparse.eye(12, format="csr"), np.arange(12.0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            cross_val_score(scrygpu.KNeighborsRegressor(p=1, device="gpu"), X, y, cv=3)
    said = [(str(w.message).split()[0], w.filename) for w in caught]
    assert said == [(f"KNeighborsRegressor.{method}", __file__) for method in ("fit", "predict")]


@pytest.mark.slow
def test_workers_and_their_parent_print_a_warning_once_and_leave_no_file(tmp_path):
    code = """
        import os, joblib, scrygpu
        from scrygpu._runtime.errors import warn
        os.dup2(1, 2)
        with scrygpu.profile() as p:
            for workers in (2, 1):
                joblib.Parallel(workers)(joblib.delayed(warn)(f"{n} rows; act") for n in range(50))
        warn("of the parent alone")
        print(p)
    """
    printed = run_python(code, env={"TMPDIR": str(tmp_path)})
    assert [printed.count(f"UserWarning: {text}") for text in ("", "of the parent")] == [2, 1]
    assert "worker processes are left out" in printed
    assert not list(tmp_path.glob("scrygpu*"))


def test_a_warning_is_held_back_only_once_it_was_shown():
    for _ in range(2):
        with warnings.catch_warnings(record=True, action="ignore") as caught:
            warn("float32 has 5 rows")
            warnings.simplefilter("always")
            for message in (
                "float32 has 1,000 rows",
                "float32 has 2e+06 rows",
                "float64 has 5 rows",
            ):
                warn(message)
            warnings.filterwarnings("error", "float32")
            for _ in range(2):
                with pytest.raises(UserWarning):
                    warn("float32 has 5 rows")
        assert [str(w.message) for w in caught] == ["float32 has 1,000 rows", "float64 has 5 rows"]


@pytest.mark.parametrize("is_reachable", [False, True])
def test_no_time_is_quoted_for_a_gpu_that_was_not_seen(records_folder, monkeypatch, is_reachable):
    monkeypatch.setattr(adapters, "_found", None)
    monkeypatch.setattr(cards, "may_be_reachable", lambda: is_reachable)
    with scrygpu.profile() as p:
        for flops in (1e3, 0.05 * tuning.cpu_rates().flops):
            place("matmul", Cost(flops))
    assert not adapters.are_listed()
    for decision in p.decisions:
        assert not re.search(r"\d", decision.reason)
        assert ("no hardware GPU" in decision.reason) != is_reachable
    assert ("There is no hardware GPU" in str(p)) != is_reachable


@pytest.mark.parametrize(
    ("vendor", "file", "has_mesa", "said", "installs"),
    [
        (None, None, True, "nothing to install", False),
        (None, None, False, "shows no GPU", True),
        (None, MESA, False, "nothing to install", False),
        ("0x8086", MESA, False, "does not load", False),
        ("0x1234", None, True, "nothing to install", False),
        (
            "0x1002",
            "dev/dri/renderD128",
            False,
            "an AMD GPU, but its Vulkan driver is missing",
            True,
        ),
        ("0x8086", None, True, "--device /dev/dri", False),
        ("0x10de", None, True, "NVIDIA GPU, but its driver is missing", True),
        ("0x10de", "dev/nvidiactl", True, "NVIDIA_DRIVER_CAPABILITIES", False),
    ],
)
def test_advice_suits_the_machine(tmp_path, monkeypatch, vendor, file, has_mesa, said, installs):
    files = {file: ""} if file else {}
    if vendor:
        files |= {"sys/bus/pci/devices/1/class": "0x030000", "sys/bus/pci/devices/1/vendor": vendor}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cards, "ROOT", tmp_path)
    monkeypatch.setattr(cards, "may_be_reachable", cards.may_be_reachable.__wrapped__)
    monkeypatch.setattr(adapters, "_found", [(made_up_adapter("software"), None)] * has_mesa)
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
        monkeypatch.delenv(name, raising=False)
    hint = adapters.install_hint()
    assert said in hint
    assert bool(re.search("Install|apt-get", hint)) == installs
