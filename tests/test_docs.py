"""The manual's links lead somewhere, and its Python runs."""

import re
from pathlib import Path

import pytest
import sklearn

import scrygpu

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

# The names that the pages take for granted.
PRELUDE = """
import numpy as np, scrygpu, sklearn
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from scrygpu import MLPClassifier

rng = np.random.default_rng(0)
X, X_val = rng.standard_normal((2, 50, 4))
y, y_val = X[:, 0] > 0, X_val[:, 0] > 0
x, weight, bias = (rng.standard_normal(shape, np.float32) for shape in ((3, 4), (4, 5), 5))
model = MLPClassifier((4,), max_iter=2).fit(X, y)
"""


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def python_in(page):
    """All but the block that needs a Dask scheduler, which tests/search covers."""
    blocks = FENCED.findall(page.read_text("utf-8"))
    return [code for language, code in blocks if language == "python" and "tcp://" not in code]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    for name in re.findall(r"\b(?:benchmarks|examples|shaders|tests)/[\w/]+\.(?:py|wgsl)", text):
        assert (ROOT / name).exists(), name


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", [*filter(python_in, PAGES)], ids=lambda page: page.name)
def test_the_python_runs(page):
    with scrygpu.config_context(), sklearn.config_context():
        exec("\n".join([PRELUDE, *python_in(page)]), {})
