"""Each way of installing scrygpu gives a package that finds its shaders and runs them."""

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import scrygpu

ROOT = Path(__file__).parents[1]

RUN_A_SHADER = """
import importlib.metadata, json, numpy as np, scrygpu

a = np.arange(35, dtype=np.float32).reshape(5, 7)
with scrygpu.profile() as p:
    product = scrygpu.ops.matmul(a, a.T, device="gpu")
print(json.dumps({
    "file": scrygpu.__file__,
    "version": importlib.metadata.version("scrygpu"),
    "dispatches": p.dispatches,
    "right": bool(np.array_equal(product, a @ a.T)),
}))
"""


def run(*command, cwd):
    # Neither may lead a new environment back to this checkout.
    env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH" and not k.startswith("GIT_")}
    done = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """A new virtual environment that borrows this one's packages, so nothing is downloaded."""

    def __init__(self, folder):
        venv.create(folder, symlinks=os.name != "nt")
        paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
        self.folder = folder
        self.scripts = Path(paths["scripts"])
        self.packages = Path(paths["purelib"])
        # Python does not follow the .pth files in a folder added this way, so an editable
        # install of this checkout stays out of sight. The name sorts after pip's own files.
        (self.packages / "zz_borrowed.pth").write_text("\n".join(site.getsitepackages()))

    def run(self, program, *args):
        return run(self.scripts / program, *args, cwd=self.folder)

    def install(self, *target):
        offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
        self.run("python", "-m", "pip", "install", "--ignore-installed", *offline, *target)

    def assert_runs_a_shader(self, imported_from):
        report = json.loads(self.run("python", "-c", RUN_A_SHADER))
        assert Path(report["file"]).samefile(imported_from / "scrygpu" / "__init__.py")
        assert report["version"] == scrygpu.__version__
        assert report["dispatches"] > 0
        assert report["right"]


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment")


@pytest.fixture
def source(tmp_path):
    """A copy of what a build reads, which a test may change or delete."""
    copy = tmp_path / "source"
    for folder in ("scrygpu", "shaders"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    return copy


def build(kind, source):
    """Build a wheel or an sdist, then delete the source so that nothing can fall back on it."""
    dist = source.parent / "dist"
    run(sys.executable, "-m", "build", f"--{kind}", "--no-isolation", "--outdir", dist, cwd=source)
    shutil.rmtree(source)
    (artifact,) = dist.iterdir()
    return artifact


def test_wheel_holds_every_shader_and_nothing_outside_the_package(source):
    shaders = {path.relative_to(source / "shaders") for path in source.glob("shaders/**/*.wgsl")}
    with zipfile.ZipFile(build("wheel", source)) as wheel:
        names = set(wheel.namelist())

    assert any(shader.parent.name == "lib" for shader in shaders)
    assert {f"scrygpu/_shaders/{shader.as_posix()}" for shader in shaders} <= names
    assert "scrygpu/py.typed" in names
    top_level = {name.partition("/")[0] for name in names}
    assert top_level == {"scrygpu", f"scrygpu-{scrygpu.__version__}.dist-info"}


@pytest.mark.slow
def test_wheel_runs_outside_the_checkout(source, environment):
    environment.install(build("wheel", source))
    environment.assert_runs_a_shader(imported_from=environment.packages)
    assert scrygpu.devices()[0].name in environment.run("scrygpu", "info")


@pytest.mark.slow
def test_sdist_runs_outside_the_checkout(source, environment):
    environment.install(build("sdist", source))
    environment.assert_runs_a_shader(imported_from=environment.packages)


@pytest.mark.slow
def test_git_url_runs_outside_the_checkout(source, environment):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *settings, "commit", "--no-gpg-sign", "--message", "Add the source", cwd=source)
    environment.install(f"git+{source.as_uri()}")
    environment.assert_runs_a_shader(imported_from=environment.packages)


@pytest.mark.slow
def test_editable_install_sees_shader_edits(source, environment):
    environment.install("--editable", source)
    environment.assert_runs_a_shader(imported_from=source)

    for shader in source.glob("shaders/**/*.wgsl"):
        with shader.open("a") as file:
            file.write("\n{{ edited_after_the_install }}\n")
    with pytest.raises(AssertionError, match="edited_after_the_install"):
        environment.assert_runs_a_shader(imported_from=source)
