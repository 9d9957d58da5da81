"""scripts/gpu-run and scripts/gpu-pack, with shell commands in place of the real parts."""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from benchmarks import options
from benchmarks.job import Settings
from benchmarks.kernel_times import __main__ as kernel_times
from benchmarks.kernel_times.jobs import all_jobs as kernel_jobs
from benchmarks.offline import environment, pack, plan, run
from benchmarks.offline.parts import Part, limit_of
from benchmarks.offline.report import Report
from benchmarks.suites import all_jobs
from benchmarks.targets import TARGETS

HARDWARE = {"name": "A card [discrete, Vulkan]", "kind": "discrete", "backend": "Vulkan"}
SOFTWARE = {"name": "llvmpipe [software, Vulkan]", "kind": "software", "backend": "Vulkan"}


def shell(name, script, budget=60):
    return Part(name, budget, lambda _: ["sh", "-c", script])


def listing(name, *adapters):
    return shell(name, f"echo '{json.dumps({'adapters': adapters})}' >{name}.json")


def run_all(folder, *parts):
    deadline = time.monotonic() + sum(part.budget for part in parts)
    running = run.Run(Report(folder, [*parts]), folder, dict(os.environ), deadline)
    for part in parts:
        running.do(part)
    return (folder / "report.txt").read_text(), json.loads((folder / "figures.json").read_text())


def assert_ends(pid_file):
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(pid_file.read_text()))
        for _ in range(1000):
            if process.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.01)
        pytest.fail(f"{process} outlived its part")


@pytest.fixture
def main(tmp_path, monkeypatch):
    """Runs the command on an empty pack, with the given listing and parts."""
    python = "{}.{}".format(*sys.version_info)
    (tmp_path / "contents.json").write_text(
        json.dumps({"python": python, "arch": os.uname().machine})
    )
    monkeypatch.setattr(environment, "NVIDIA", tmp_path / "nvidia")
    monkeypatch.setattr(plan, "install", lambda _: shell("install", "true"))
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}

    def call(list_adapters, *parts, names=()):
        monkeypatch.setattr(plan, "list_adapters", list_adapters)
        monkeypatch.setattr(plan, "measurements", lambda _, software: [*parts])
        arguments = ["--pack", str(tmp_path), "--out", str(tmp_path / "out"), *names]
        monkeypatch.setattr(sys, "argv", ["gpu-run", *arguments])
        return run.main(), (tmp_path / "out/report.txt").read_text()

    yield call
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_a_crash_loses_only_its_own_part(tmp_path):
    crash = shell("crash", """echo last words; echo '{"kept": 1}' >crash.json; kill -ABRT $$""")
    missing = Part("missing", 60, lambda _: [tmp_path / "no-such-program"])
    text, figures = run_all(
        tmp_path, crash, shell("fail", "exit 3"), missing, shell("good", "echo fine")
    )
    assert "==== crash: crashed: Aborted\nlast words" in text
    assert "==== fail: failed with status 3" in text
    assert "==== missing: could not start" in text
    assert "==== good: ok\nfine" in text
    assert figures["parts"]["crash"]["figures"] == {"kept": 1}


def test_a_hang_loses_only_its_own_part_and_leaves_no_process(tmp_path):
    deaf = "trap '' INT TERM; echo last words; sleep 600 & echo $! >child; wait"
    text, _ = run_all(tmp_path, shell("hang", deaf, budget=0.8), shell("good", "echo fine"))
    assert "==== hang: ended at its time limit\nlast words" in text
    assert "==== good: ok\nfine" in text
    assert_ends(tmp_path / "child")


def test_the_report_is_written_as_the_run_goes(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.offline.parts._REFRESH_SECONDS", 0.01)
    watch = (
        "echo so far; until grep -q '^so far' report.txt; do sleep 0.01; done; cp report.txt seen"
    )
    run_all(tmp_path, shell("first", "echo fine"), shell("second", watch), shell("third", "true"))
    seen = (tmp_path / "seen").read_text()
    assert "==== first: ok\nfine" in seen
    assert "==== second: running\nso far" in seen
    assert "s  not run" in seen


def test_a_flood_of_output_keeps_its_two_ends(tmp_path):
    text, _ = run_all(tmp_path, shell("flood", "echo first; yes | head -c 3000000; echo last"))
    assert len(text) < 300_000
    assert "\nfirst\n" in text
    assert text.endswith("\nlast\n")


@pytest.mark.parametrize(("left", "limit"), [(40, 10), (55, 25), (20, 10), (6, 6)])
def test_a_part_gets_its_budget_and_the_unused_time_within_the_deadline(left, limit):
    part, *later = (shell("", "", budget) for budget in (10, 20, 10))
    assert limit_of(part, later, left) == limit


def test_no_part_starts_after_the_deadline(tmp_path):
    late = shell("late", "touch started")
    run.Run(Report(tmp_path, [late]), tmp_path, dict(os.environ), time.monotonic()).do(late)
    assert late.status == "not run: out of time"
    assert not (tmp_path / "started").exists()


def test_the_budgets_fit_the_time_limit_of_under_nine_minutes(tmp_path):
    parts = [plan.install(tmp_path), plan.list_adapters("adapters")]
    parts += plan.measurements(tmp_path, software=False)
    assert sum(part.budget for part in parts) == run.make_parser().get_default("time_limit") < 540


def test_the_plan_for_hardware_names_only_jobs_and_tests_that_exist(tmp_path):
    settings = Settings(False, None, "gpu:0", False, ["cuda"], gpu_only=True)
    programs = {
        "benchmarks": (options.make_parser(), all_jobs(settings)),
        "benchmarks.kernel_times": (kernel_times.make_parser(), [*kernel_jobs(False, None)]),
    }
    chosen = {module: set() for module in programs}
    for part in plan.measurements(tmp_path, software=False):
        command = [str(word) for word in part.command(60)]
        module, *arguments = command[command.index("-m") + 1 :]
        if module in programs:
            parser, jobs = programs[module]
            names = parser.parse_args(arguments).names
            chosen[module] |= {job.name for job in options.choose_jobs(jobs, names)}
        elif module == "pytest":
            assert all(Path(word).exists() for word in arguments if word.startswith("/"))
    assert chosen["benchmarks"] >= {target.job for target in TARGETS}
    assert len(chosen["benchmarks.kernel_times"]) == len(programs["benchmarks.kernel_times"][1])


def test_a_software_adapter_is_marked_throughout(main, tmp_path):
    status, text = main(lambda name: listing(name, SOFTWARE), shell("tune", "echo 1 GFLOP/s"))
    assert status == 0
    assert "THIS IS A SOFTWARE ADAPTER" in text
    assert "==== tune: ok [software adapter: not a GPU's timing]" in text
    assert sorted(os.listdir(tmp_path / "out")) == ["figures.json", "report.txt"]  # noqa: PTH208


def test_a_run_stops_without_an_adapter_but_not_after_a_listing_that_crashed(main):
    status, text = main(listing, shell("tune", "true"))
    assert (status, "==== tune" in text) == (1, False)
    status, text = main(lambda name: shell(name, "kill -SEGV $$"), shell("tune", "true"))
    assert (status, "==== tune: ok" in text) == (1, True)


def test_a_mounted_nvidia_driver_is_named_when_the_loader_misses_it(main, tmp_path):
    manifest = tmp_path / "nvidia/share/vulkan/icd.d/nvidia_icd.json"
    manifest.parent.mkdir(parents=True)
    manifest.touch()
    status, text = main(
        lambda name: listing(name) if name == "adapters" else listing(name, HARDWARE),
        shell("tune", "echo $VK_DRIVER_FILES"),
    )
    assert status == 0
    assert text.startswith("Adapter: A card")
    assert f"==== tune: ok\n{manifest}" in text


def test_a_signal_ends_the_running_part_and_keeps_the_report(main, tmp_path):
    script = f"echo $$ >'{tmp_path}/child'; sleep 0.1; kill -TERM $PPID; exec sleep 600"
    status, text = main(lambda name: listing(name, HARDWARE), shell("tune", script))
    assert (status, "==== tune: interrupted" in text) == (1, True)
    assert_ends(tmp_path / "child")


def test_a_wrong_part_or_pack_is_named(main, tmp_path):
    with pytest.raises(SystemExit, match="There is no part 'tuna'"):
        main(listing, shell("tune", "true"), names=["tuna"])
    (tmp_path / "contents.json").write_text('{"python": "3.2", "arch": "x86_64"}')
    with pytest.raises(SystemExit, match=r"The pack is for Python 3\.2"):
        main(listing)
    with pytest.raises(SystemExit, match="There is no pack"):
        run.check_pack(tmp_path / "elsewhere")


def test_only_libraries_that_the_machine_lacks_are_lent(tmp_path):
    (packed := tmp_path / "packed").mkdir()
    for name in ("libm.so.6", "libnowhere.so.1"):
        (packed / name).touch()
    environment.lend_missing_libraries(packed, tmp_path / "lent")
    assert [path.name for path in (tmp_path / "lent").iterdir()] == ["libnowhere.so.1"]


def test_a_pack_above_its_limit_fails(tmp_path):
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels/large.whl").write_bytes(bytes(2**20))
    assert pack.sizes_within(tmp_path, 1).startswith("1.0 MiB of 1 (wheels 1.0,")
    (tmp_path / "one-more").write_bytes(b"x")
    with pytest.raises(SystemExit, match=r"above the limit of 1\. The largest are large\.whl"):
        pack.sizes_within(tmp_path, 1)


def test_packing_replaces_nothing_but_a_pack(tmp_path, monkeypatch):
    (tmp_path / "thesis.tex").touch()
    monkeypatch.setattr(sys, "argv", ["gpu-pack", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="not a pack"):
        pack.main()
    assert (tmp_path / "thesis.tex").exists()


def test_the_libraries_with_private_names_in_use_are_held_to_one_series():
    assert {line.partition("==")[0] for line in pack.requirements() if "==" in line} == {*pack.HELD}
