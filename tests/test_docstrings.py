"""The examples in public docstrings."""

import doctest

import pytest

import scrygpu

PUBLIC = {name: getattr(scrygpu, name) for name in scrygpu.__all__} | {
    f"ops.{name}": getattr(scrygpu.ops, name) for name in scrygpu.ops.__all__
}
WITHOUT_EXAMPLES = {"ops", "DeviceError", "FallbackWarning"}


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - WITHOUT_EXAMPLES))
def test_example_runs(name):
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    with scrygpu.config_context():
        failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > 0
    assert failed == 0
