"""Sphinx's settings. scripts/docs builds the manual, and needs no network for it."""

import sys
from pathlib import Path

import scrygpu

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = "scrygpu"
release = scrygpu.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "api_pages",
    "sklearn_links",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]

# The same anchors as GitHub's, so that one link works in both places.
myst_heading_anchors = 4

# scikit-learn's docstrings put code between single backticks.
default_role = "literal"
smartquotes = False  # and plain quotes around strings
autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "furo"
html_title = f"scrygpu {release}"
html_show_copyright = False
