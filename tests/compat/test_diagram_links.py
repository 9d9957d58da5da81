"""The links in the estimators' HTML diagrams."""

import importlib
import inspect
import re

import pytest
import sklearn
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import scrygpu
from scrygpu._compat.registry import REGISTRY

CLASSES = {name: entry for name, entry in REGISTRY.items() if inspect.isclass(entry.ours)}


def made(entry):
    """What a program gets from scikit-learn's module, which a patch changes."""
    kind = getattr(importlib.import_module(entry.home), entry.name)
    parameters = inspect.signature(kind).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty]
    return kind(*(DummyRegressor() if name == "estimator" else {} for name in required))


def links(estimator):
    return set(re.findall(r'href="([^"]+)"', estimator_html_repr(estimator)))


def pages(estimator):
    return {link.partition("#")[0] for link in links(estimator)}


@pytest.mark.parametrize("entry", CLASSES.values(), ids=CLASSES)
def test_a_diagram_has_the_links_of_scikit_learns_own(entry):
    plain = made(entry)
    scrygpu.patch_sklearn()
    try:
        ours = made(entry)
        assert type(ours) is entry.ours
        assert links(ours) >= links(plain)
    finally:
        scrygpu.unpatch_sklearn()
    (page,) = pages(ours) - pages(DummyRegressor())
    version = ".".join(sklearn.__version__.split(".")[:2])
    assert page.endswith(f"{version}/modules/generated/sklearn.{entry.module}.{entry.name}.html")
    assert page in pages(make_pipeline(ours))


def test_a_users_subclass_chooses_its_own_link():
    class Mine(scrygpu.Ridge):
        pass

    assert not links(Mine())
    Mine._doc_link_module = __name__.partition(".")[0]
    Mine._doc_link_template = "https://example.org/{estimator_name}"
    assert pages(Mine()) == {"https://example.org/Mine"}
