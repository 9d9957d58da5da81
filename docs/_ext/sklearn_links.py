"""Links the cross-references in inherited docstrings to scikit-learn's site.

Intersphinx would download that site's index. Here the addresses follow from the site's layout.
"""

import pkgutil
import re
from typing import Any

import sklearn
from docutils import nodes

SITE = "https://scikit-learn.org/{}.{}".format(*sklearn.__version__.split("."))
EXAMPLE = re.compile(r"sphx_glr_auto_examples_(\w+?)_(plot_\w+)\.py")


def reference_page(name: str) -> str | None:
    """Return the page of scikit-learn's class or function with this full name, if it has one."""
    try:
        pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError):
        return None
    return f"{SITE}/modules/generated/{name}.html"


def address(role: str, target: str, documented: str) -> str | None:
    """Return where a reference leads, on the page of our object named ``documented``."""
    if role in ("class", "func") and target.startswith("sklearn."):
        return reference_page(target)
    if role == "term":
        return f"{SITE}/glossary.html#term-{target.replace(' ', '-')}"
    if role == "ref" and (example := EXAMPLE.fullmatch(target)):
        return f"{SITE}/auto_examples/{example[1]}/{example[2]}.html"
    if role == "ref" and (metric := reference_page(f"sklearn.metrics.{target}")):
        return metric  # in ``score``, which an estimator that replaces nothing inherits too
    if role == "ref":
        # A label does not tell its page. scikit-learn's own copy of this text has the link.
        return reference_page(documented.replace("scrygpu.", "sklearn.", 1))
    return None


def resolve(app: Any, env: Any, node: Any, text: Any) -> nodes.reference | None:
    page, role, target = node.get("refdoc", ""), node["reftype"], node["reftarget"]
    url = page.startswith("api/") and address(role, target, page.rpartition("/")[2])
    if not url:
        return None
    if role == "ref" and not node["refexplicit"]:
        example = EXAMPLE.fullmatch(target)
        text = nodes.Text(f"{example[2]}.py" if example else target.replace("_", " "))
    return nodes.reference("", "", text, internal=False, refuri=url)


def setup(app: Any) -> dict[str, bool]:
    app.connect("missing-reference", resolve)
    return {"parallel_read_safe": True}
