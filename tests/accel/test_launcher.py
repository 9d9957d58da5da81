"""``python -m scrygpu.accel`` starts a program as ``python`` does."""

import subprocess
import sys
import zipapp

import pytest

from programs import LAUNCHER
from scrygpu.accel import _launch

PROGRAM = """
import pickle, sys
class Own: pass
spec = __spec__ and __spec__.name
print(sys.argv, sys.path[0], __name__, globals().get("__file__"), __package__, spec)
print(sorted(globals()), type(pickle.loads(pickle.dumps(Own()))) is Own)
if __package__:
    from . import GROUPS
if "status" in sys.argv:
    sys.exit(7)
raise KeyError("the program's own")
"""


def run(command, folder):
    done = subprocess.run(
        command, cwd=folder, input=PROGRAM, capture_output=True, text=True, timeout=120, check=False
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ["app/__main__.py", "-m", "--profile", "-h", "--", "--version", "two words"],
        ["-m", "app", "--profile"],
        ["-c", PROGRAM, "status"],
        ["app"],
        ["app.pyz", "status"],
        ["-"],
        ["missing.py"],
    ],
    ids=lambda words: words[0],
)
def test_a_program_cannot_tell_the_difference(tmp_path, words):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__main__.py").write_text(PROGRAM)
    (tmp_path / "app" / "__init__.py").write_text("GROUPS = 3")
    zipapp.create_archive(tmp_path / "app", tmp_path / "app.pyz")
    assert run([*LAUNCHER, *words], tmp_path) == run([sys.executable, *words], tmp_path)


@pytest.mark.slow
def test_the_profile_goes_to_stderr_even_after_an_exit(tmp_path):
    code = "from sklearn import linear_model as m; X = [[0], [1]]; print('own')\n"
    code += "m.Ridge().fit(X, [0, 1]); m.BayesianRidge().fit(X, [0, 1]); raise SystemExit(3)"
    status, out, err = run([*LAUNCHER, "--profile", "-c", code], tmp_path)
    assert (status, out) == (3, "own\n")
    assert "BayesianRidge.fit" in err
    assert err.count("Ridge.fit") == 2


@pytest.mark.parametrize(
    ("words", "cause"), [([], "Name a script"), (["-m"], "Argument expected"), (["-u"], "-u")]
)
def test_a_bad_command_line_is_refused(monkeypatch, capsys, words, cause):
    monkeypatch.setattr(sys, "argv", ["accel", *words])
    with pytest.raises(SystemExit, match="2"):
        _launch.main()
    assert cause in capsys.readouterr().err
