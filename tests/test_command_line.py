import sys

import pytest

import scrygpu
from scrygpu.__main__ import main
from support import NO_DRIVER, run_python


def test_info_lists_the_adapters_and_the_choices(gpu, capsys):
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    for adapter in scrygpu.devices():
        assert f"gpu:{adapter.index}  {adapter}" in printed
    assert 'device="gpu" uses gpu:0' in printed
    assert ('device="auto" uses the CPU' in printed) == (gpu.adapter.kind == "software")


def test_info_explains_a_bad_environment(gpu, capsys, monkeypatch):
    monkeypatch.setenv("SCRYGPU_DEVICE", "gpu:99")
    assert main(["info"]) == 1
    assert "no adapter 'gpu:99'" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="hides the drivers from Linux's loaders")
def test_info_says_what_to_install():
    code = (
        "import runpy, sys; sys.argv[1:] = ['info']; runpy.run_module('scrygpu', None, '__main__')"
    )
    printed = run_python(code, env=NO_DRIVER)
    assert "No GPU adapter" in printed
    assert "apt-get install libvulkan1 mesa-vulkan-drivers" in printed
