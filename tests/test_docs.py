"""The manual's links lead somewhere, its Python runs, and it lists what the package has."""

import re
from pathlib import Path

import pytest
import sklearn

import scrygpu
from scrygpu._compat.registry import ADDED, REGISTRY
from scrygpu._runtime.config import THRESHOLD_NAMES

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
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


def path_of(page):
    return page.relative_to(ROOT).as_posix()


def first_column(page, heading):
    """The names in code type that begin the rows of a section's table."""
    section = (ROOT / page).read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\|(.*?)\|", section, re.MULTILINE)
    return re.findall(r'`"?(\w+)"?`', " ".join(cells))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def python_in(page):
    """All but the block that needs a Dask scheduler, which tests/search covers."""
    blocks = FENCED.findall(page.read_text("utf-8"))
    return [code for language, code in blocks if language == "python" and "tcp://" not in code]


@pytest.mark.parametrize("page", PAGES, ids=path_of)
def test_links_and_named_files_exist(page):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    for name in re.findall(r"\b(?:benchmarks|examples|shaders|tests)/[\w/]+\.(?:py|wgsl)", text):
        assert (ROOT / name).exists(), name


def test_the_table_of_estimators_has_each_registry_entry_once():
    assert sorted(first_column("docs/estimators.md", "What runs where")) == sorted(REGISTRY | ADDED)


def test_the_tables_of_settings_are_complete():
    assert set(first_column("docs/devices.md", "Settings")) == scrygpu.get_config().keys()
    assert set(first_column("docs/internals/placement.md", "Thresholds")) == THRESHOLD_NAMES


def test_the_readme_links_every_page_for_users():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text("utf-8")))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")} - {"index.md"}


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", [*filter(python_in, PAGES)], ids=path_of)
def test_the_python_runs(page):
    with scrygpu.config_context(), sklearn.config_context():
        exec("\n".join([PRELUDE, *python_in(page)]), {})
