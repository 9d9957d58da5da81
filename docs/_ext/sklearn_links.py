"""Links the cross-references in inherited docstrings to scikit-learn's site.

Intersphinx would download that site's index. Here the addresses follow from the site's layout.
"""

import pkgutil
import re
from typing import Any

import sklearn
from docutils import nodes

from scrygpu._compat.registry import REGISTRY

SITE = "https://scikit-learn.org/{}.{}".format(*sklearn.__version__.split("."))
EXAMPLE = re.compile(r"sphx_glr_auto_examples_(\w+?)_(plot_\w+)\.py")


def address(role: str, target: str, documented: str) -> str | None:
    """Return where a reference leads, on the page of the object named ``documented``."""
    if role in ("class", "func") and target.startswith("sklearn."):
        pkgutil.resolve_name(target)  # a misspelt name fails the build
        return f"{SITE}/modules/generated/{target}.html"
    if role == "term":
        return f"{SITE}/glossary.html#term-{target.replace(' ', '-')}"
    if role == "ref" and (example := EXAMPLE.fullmatch(target)):
        return f"{SITE}/auto_examples/{example[1]}/{example[2]}.html"
    if role == "ref" and (entry := REGISTRY.get(documented)):
        # A label does not tell its page. scikit-learn's own copy of this text has the link.
        return f"{SITE}/modules/generated/sklearn.{entry.module}.{entry.name}.html"
    return None


def resolve(app: Any, env: Any, node: Any, text: Any) -> nodes.reference | None:
    page, role, target = node.get("refdoc", ""), node["reftype"], node["reftarget"]
    url = page.startswith("api/") and address(role, target, page.rpartition(".")[2])
    if not url:
        return None
    if role == "ref" and not node["refexplicit"]:
        example = EXAMPLE.fullmatch(target)
        text = nodes.Text(f"{example[2]}.py" if example else target.replace("_", " "))
    return nodes.reference("", "", text, internal=False, refuri=url)


def setup(app: Any) -> dict[str, bool]:
    app.connect("missing-reference", resolve)
    return {"parallel_read_safe": True}
