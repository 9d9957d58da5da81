"""Packs what a Linux GPU machine with no network lacks: wheels, the Vulkan loader and the data."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable
from pathlib import Path

from benchmarks.offline import CONTENTS, DEFAULT_PACK, FASHION_MNIST, LIBRARIES, ROOT, WHEELS

MIB = 2**20
DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# The kernel tests need the first three, and a virtual environment may have no pip.
TOOLS = ("hypothesis", "pytest", "pytest-xdist", "pip")
# scrygpu uses private names of these, so they come in the series that pyproject.toml names: a newer
# Python would get a release that the tests have never met.
HELD = ("scikit-learn", "wgpu")
# After the loader come the libraries that NVIDIA's Vulkan driver loads, even with no display.
LIBRARY_PACKAGES = (
    *("libvulkan1", "libglvnd0", "libegl1", "libgl1", "libglx0", "libopengl0", "libgles2"),
    *("libx11-6", "libxext6", "libxcb1", "libxau6", "libxdmcp6", "libbsd0", "libmd0"),
)
DATA_PACKAGE = "dataset-fashion-mnist"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/gpu-pack", description=__doc__)
    add = parser.add_argument
    add("--python", type=_version, default="3.12", help="that machine's (default: %(default)s)")
    add("--glibc", type=_version, default="2.36", help="that machine's, or older (%(default)s)")
    add("--arch", choices=DEBIAN_ARCHITECTURES, default="x86_64", help="(default: %(default)s)")
    add(
        "--has",
        nargs="*",
        default=["numpy", "scipy"],
        metavar="PACKAGE",
        help="Python packages that it has already (default: numpy scipy)",
    )
    add("--limit", type=float, default=60, metavar="MIB", help="fail above this (%(default)s)")
    add("--out", type=Path, default=DEFAULT_PACK, metavar="FOLDER", help="(build/gpu-pack)")
    return parser


def _version(text: str) -> str:
    if not re.fullmatch(r"\d+\.\d+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version such as 3.12 or 2.36")
    return text


def requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    floors = (re.match(r"([\w.-]+)>=(\d+\.\d+)", line) for line in project["dependencies"])
    series = [f"{floor[1]}=={floor[2]}.*" for floor in floors if floor and floor[1] in HELD]
    return [*project["dependencies"], *series, *TOOLS]


def pack_wheels(folder: Path, args: argparse.Namespace) -> None:
    # pip takes only the platforms that are named, though a wheel for an older glibc would do.
    glibcs = range(int(args.glibc.partition(".")[2]), 16, -1)
    platforms = [*(f"manylinux_2_{minor}" for minor in glibcs), "manylinux2014"]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    command += ["--only-binary=:all:", "--implementation=cp", f"--python-version={args.python}"]
    command += [f"--platform={platform}_{args.arch}" for platform in platforms]
    subprocess.run([*command, "--dest", folder, *requirements()], check=True)
    present = {re.sub(r"[-_.]+", "_", name).lower() for name in args.has}
    for wheel in folder.iterdir():
        if wheel.name.partition("-")[0].lower() in present:
            wheel.unlink()


def unpack_debian(packages: Iterable[str], architecture: str, scratch: Path) -> Path:
    """Fetch packages from this machine's apt sources, install nothing, and return their root."""
    lists, debs, root = scratch / "lists", scratch / "debs", scratch / "root"
    (lists / "partial").mkdir(parents=True)
    debs.mkdir()
    options = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",  # apt's own user cannot write in the scratch folder
        "Dir::State::Lists": lists,
        "Dir::State::status": "/dev/null",
        "Dir::Cache": scratch,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    # One unreachable source fails the update, but need not fail the download.
    subprocess.run([*apt, "update"], check=False)
    subprocess.run([*apt, "download", *packages], cwd=debs, check=True)
    for deb in debs.iterdir():
        subprocess.run(["dpkg-deb", "--extract", deb, root], check=True)
    return root


def copy_files(files: Iterable[Path], folder: Path) -> None:
    """Links become files, because not every way of carrying a folder keeps links."""
    folder.mkdir()
    for file in files:
        shutil.copyfile(file, folder / file.name)


def sizes_within(pack: Path, limit: float) -> str:
    """Describe the pack's size in MiB, or exit if that is above `limit`."""
    sizes = {path: path.stat().st_size / MIB for path in pack.rglob("*") if path.is_file()}
    total = sum(sizes.values())
    if total > limit:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:4]
        listing = ", ".join(f"{path.name} ({sizes[path]:.1f})" for path in largest)
        sys.exit(
            f"The pack would take {total:.1f} MiB, above the limit of {limit:g}. The largest are "
            f"{listing}. Name more packages in --has, or raise --limit."
        )
    shares = (
        f"{name} {sum(size for path, size in sizes.items() if path.parent.name == name):.1f}"
        for name in (WHEELS, LIBRARIES, FASHION_MNIST)
    )
    return f"{total:.1f} MiB of {limit:g} ({', '.join(shares)})"


def main() -> None:
    args = make_parser().parse_args()
    out = args.out.resolve()
    if out.exists() and not (out / CONTENTS).is_file() and (out.is_file() or any(out.iterdir())):
        sys.exit(f"{out} holds something that is not a pack, so it will not be replaced.")
    if not shutil.which("apt-get"):
        sys.exit("The libraries and the data are Debian's: pack on Debian or Ubuntu.")
    with tempfile.TemporaryDirectory(prefix="gpu-pack-") as name:
        scratch, pack = Path(name), Path(name, "pack")
        pack_wheels(pack / WHEELS, args)
        packages = [*LIBRARY_PACKAGES, DATA_PACKAGE]
        root = unpack_debian(packages, DEBIAN_ARCHITECTURES[args.arch], scratch)
        # Programs ask for libvulkan.so.1, and not for the libvulkan.so.1.3.239 that it points to.
        copy_files(root.glob("**/lib/*/lib*.so.?"), pack / LIBRARIES)
        copy_files(root.glob("usr/share/datasets/*/*-ubyte.gz"), pack / FASHION_MNIST)
        contents = {name: getattr(args, name) for name in ("python", "glibc", "arch", "has")}
        (pack / CONTENTS).write_text(json.dumps(contents) + "\n")
        sizes = sizes_within(pack, args.limit)
        if out.exists():
            shutil.rmtree(out)
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(pack, out)
    print(f"Packed {sizes} in {out}, for Python {args.python} on {args.arch}.")
    print("Carry the checkout with that folder to the GPU machine, and run scripts/gpu-run there.")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(
            f"Nothing was packed: the step whose error is above exited with {error.returncode}."
        )
