"""`scrygpu run` treats a script as `python` does."""

import subprocess
import sys
import textwrap

import pytest

from scrygpu.__main__ import main

LOOK_AROUND = """
    import atexit, os, pickle, sys
    import sibling

    class Mine:
        pass

    os.chdir("program")
    print(sys.argv, __name__, __file__, sys.path[0], sibling.VALUE, input())
    atexit.register(lambda: print(pickle.dumps(Mine()), sys.argv))
    sys.exit(7)
"""
FIT = """
    from sklearn.linear_model import Ridge
    print(Ridge.__module__, Ridge().fit([[0], [1]], [0, 1]).device_)
"""


@pytest.fixture
def launch(tmp_path):
    def run(code, before, after=()):
        (tmp_path / "program").mkdir(exist_ok=True)
        (tmp_path / "program/sibling.py").write_text("VALUE = 42")
        (tmp_path / "program/script.py").write_text(textwrap.dedent(code))
        command = [sys.executable, *before, "program/script.py", *after]
        done = subprocess.run(
            command, cwd=tmp_path, input="typed", capture_output=True, text=True, check=False
        )
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize(
    ("code", "status"),
    [
        pytest.param(LOOK_AROUND, 7, id="surroundings"),
        pytest.param("def f(): raise ValueError('no')\nf()", 1, id="error"),
        pytest.param("x = (", 1, id="syntax"),
    ],
)
@pytest.mark.slow
def test_the_same_status_and_output_as_under_python(launch, code, status):
    arguments = ["--", "--profile", "-h", "two words", "--version"]
    found = launch(code, ["-m", "scrygpu", "run"], arguments)
    assert found == launch(code, [], arguments)
    assert found[0] == status


@pytest.mark.parametrize(
    ("ending", "status"), [("", 0), pytest.param("    1 / 0", 1, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_profile_says_what_ran_where_and_why(launch, ending, status):
    found, printed, _ = launch(FIT + ending, ["-m", "scrygpu", "run", "--profile"], ["--profile"])
    own, _, decision, *_ = printed.splitlines()
    assert found == status
    assert own == "scrygpu.linear_model cpu"
    assert decision.split()[:2] == ["Ridge.fit", "1"]
    assert "too small" in decision


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["run"], "required"),
        (["run", "missing.py"], "no file 'missing.py'"),
        (["run", "."], "no file '.'"),
        (["check", "--device", "cpu"], "must be gpu or gpu:N"),
    ],
)
def test_bad_arguments(capsys, arguments, complaint):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert complaint in capsys.readouterr().err
